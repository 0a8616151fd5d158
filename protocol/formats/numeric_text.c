#include "protocol/formats/numeric_text.h"

#include "protocol/formats/number.h"

#include <inttypes.h>
#include <math.h>

enum { CACHED_BYTES = 16 << 10 };

static bool holds(const Cursor *text, uint8_t byte)
{
    return memchr(text->at, byte, cursor_left(text));
}

static bool commas_separate(Cursor text)
{
    Cursor line;
    while (cursor_filled_line(&text, &line))
        if (!holds(&line, '#'))
            return holds(&line, ',') && !holds(&line, ';');
    return false;
}

static Cursor tidy(const Cursor *text, uint8_t *copy)
{
    uint8_t comma = commas_separate(*text) ? ' ' : '.';
    bool in_comment = false;
    for (size_t i = 0; i < cursor_left(text); i++) {
        uint8_t byte = text->at[i];
        in_comment = byte == '#' || (in_comment && byte != '\n' && byte != '\r');
        copy[i] = in_comment || byte == ';' || byte == '"' ? ' ' : byte == ',' ? comma : byte;
    }
    return (Cursor){.start = copy, .at = copy, .end = copy + cursor_left(text)};
}

/* A stretch at a time, so that the file comes from memory once. */
static bool needs_tidying(Cursor text)
{
    for (Cursor stretch = text; cursor_left(&text); stretch.at = text.at) {
        cursor_take(&text, CACHED_BYTES);
        stretch.end = text.at;
        if (holds(&stretch, ',') || holds(&stretch, ';') || holds(&stretch, '"') || holds(&stretch, '#'))
            return true;
    }
    return false;
}

Status numeric_text_open(const Reading *reading, Cursor *text)
{
    TRY(cursor_over_text(reading->content, text));
    if (!needs_tidying(*text))
        return STATUS_OK;
    uint8_t *copy;
    TRY(ARENA_NEW(reading->arena, cursor_left(text), &copy));
    *text = tidy(text, copy);
    return STATUS_OK;
}

Cursor numeric_text_peek(const Reading *reading, TextStart *start)
{
    Cursor text;
    if (cursor_over_text(reading->content, &text) != STATUS_OK)
        text.end = text.at;
    if (cursor_left(&text) > sizeof start->bytes)
        text.end = text.at + sizeof start->bytes;
    return tidy(&text, start->bytes);
}

bool cursor_filled_line(Cursor *text, Cursor *line)
{
    cursor_skip_blanks(text);
    return cursor_line(text, line);
}

int64_t cursor_count_words(Cursor text)
{
    int64_t count = 0;
    for (Cursor word; cursor_word(&text, &word);)
        count++;
    return count;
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

Status cursor_require_end(Cursor *text, const char *what)
{
    Cursor word;
    if (cursor_word(text, &word))
        return INVALID_AT_LINE(&word, "found \"%s\" after %s", cursor_excerpt(&word).text, what);
    return STATUS_OK;
}
