/* The numbers of a text, read through a cursor. */
#include "protocol/formats/cursor.h"
#include "protocol/formats/number.h"

#include <inttypes.h>
#include <math.h>

static Status not_a_number(Cursor *cursor, const char *what)
{
    Cursor word;
    if (!cursor_word(cursor, &word))
        return INVALID_AT_LINE(cursor, "the text is cut off: %s is missing", what);
    TRY(cursor_refuse_holes(word));
    return INVALID_AT_LINE(&word, "expected %s, found \"%s\"", what, cursor_excerpt(&word).text);
}

/* False, with the cursor at the word, if that is no number. */
ALWAYS_INLINE bool take_number(Cursor *cursor, uint8_t point, double *value)
{
    cursor_skip_blanks(cursor);
    const uint8_t *after = parse_number(cursor->at, cursor->end, point, value);
    if (!cursor_ends_word(cursor, after))
        return false;
    cursor->at = after;
    return true;
}

Status cursor_number(Cursor *cursor, const char *what, double *value)
{
    TRY(interruption_check());
    return take_number(cursor, '.', value) ? STATUS_OK : not_a_number(cursor, what);
}

Status cursor_local_number(Cursor *cursor, const char *what, double *value)
{
    TRY(interruption_check());
    for (const char *point = ".,"; *point; point++)
        if (take_number(cursor, (uint8_t)*point, value))
            return STATUS_OK;
    return not_a_number(cursor, what);
}

Status cursor_integer(Cursor *cursor, const char *what, int64_t *value)
{
    TRY(interruption_check());
    cursor_skip_blanks(cursor);
    const uint8_t *after = parse_integer(cursor->at, cursor->end, value);
    if (!cursor_ends_word(cursor, after)) { /* numpy.savetxt writes 3 as 3.000000e+00 */
        double number;
        Cursor rest = *cursor;
        if (cursor_number(&rest, what, &number) != STATUS_OK || !dtype_holds(DTYPE_I64, number))
            return not_a_number(cursor, what);
        *value = (int64_t)number;
        after = rest.at;
    }
    cursor->at = after;
    return STATUS_OK;
}

bool cursor_take_integer(Cursor *cursor, int64_t *value)
{
    const uint8_t *after = parse_integer(cursor->at, cursor->end, value);
    cursor->at = after ? after : cursor->at;
    return after;
}

Status cursor_require_words(const Cursor *text, int64_t count, int words, const char *what)
{
    if (size_product((size_t)count, 2 * (size_t)words) > cursor_left(text) + 1)
        return INVALID_AT_LINE(text, "the file is cut off: the %zu bytes that are left cannot hold %" PRId64 " %s",
                               cursor_left(text), count, what);
    return STATUS_OK;
}

Status cursor_finite_numbers(Cursor *text, const char *what, int64_t count, double *values)
{
    TRY(interruption_check());
    Cursor rest = *text; /* a copy can stay in registers */
    for (int64_t i = 0; i < count; i++) {
        cursor_skip_blanks(&rest);
        const uint8_t *after = parse_number(rest.at, rest.end, '.', &values[i]);
        if (!cursor_ends_word(&rest, after) || !isfinite(values[i])) {
            text->at = rest.at;
            TRY(cursor_number(text, what, &values[i]));
            return INVALID_AT_LINE(text, "%s is %g, and must be finite", what, values[i]);
        }
        rest.at = after;
    }
    text->at = rest.at;
    return STATUS_OK;
}

Status cursor_bounded_integer(Cursor *text, const char *what, int64_t least, int64_t most, int64_t *value)
{
    TRY(cursor_integer(text, what, value));
    if (*value < least || *value > most)
        return INVALID_AT_LINE(text, "%s is %" PRId64 ", out of range: it must be from %" PRId64 " to %" PRId64, what,
                               *value, least, most);
    return STATUS_OK;
}

Status cursor_count(Cursor *cursor, const char *what, int64_t *count)
{
    return cursor_bounded_integer(cursor, what, 0, INT32_MAX, count);
}

Status cursor_require_end(Cursor *text, const char *what)
{
    Cursor word;
    if (cursor_word(text, &word))
        return INVALID_AT_LINE(&word, "found \"%s\" after %s", cursor_excerpt(&word).text, what);
    return STATUS_OK;
}
