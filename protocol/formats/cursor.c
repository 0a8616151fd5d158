#include "protocol/formats/cursor.h"

#include <inttypes.h>

Status cursor_check(const Cursor *cursor, const char *what)
{
    TRY(interruption_check());
    return cursor->overrun ? INVALID_AT_BYTE(cursor, "the file is cut off in %s", what) : STATUS_OK;
}

Status cursor_require(const Cursor *cursor, uint64_t count, size_t size_each, const char *what)
{
    TRY(cursor_check(cursor, what));
    if (size_product(count, size_each) > cursor_left(cursor))
        return INVALID_AT_BYTE(cursor, "the file is cut off: %" PRIu64 " %s need %zu bytes each, and %zu are left",
                               count, what, size_each, cursor_left(cursor));
    return STATUS_OK;
}

Status cursor_read_values(Cursor *cursor, Dtype dtype, size_t count, void *values, const char *what)
{
    size_t size = (size_t)dtype_size(dtype);
    TRY(cursor_require(cursor, count, size, what));
    if (!cursor->big_endian)
        cursor_read(cursor, values, count * size);
    else
        for (size_t i = 0; i < count && !is_interrupted(interruption_watched); i++)
            cursor_read(cursor, (uint8_t *)values + i * size, size);
    return interruption_check();
}

bool cursor_skip(Cursor *cursor, const char *text)
{
    size_t length = strlen(text);
    if (length > cursor_left(cursor) || memcmp(cursor->at, text, length) != 0)
        return false;
    cursor->at += length;
    return true;
}

Status cursor_over_text(const Buffer *content, Cursor *cursor)
{
    *cursor = cursor_over(content);
    if (cursor_skip(cursor, "\xff\xfe") || cursor_skip(cursor, "\xfe\xff"))
        return INVALID("the text is UTF-16; save it as UTF-8");
    cursor_skip(cursor, "\xef\xbb\xbf");
    return STATUS_OK;
}

bool cursor_find_hole(Cursor content, Cursor *hole)
{
    enum { SECTOR_BYTES = 512 };
    for (size_t i = SECTOR_BYTES - 1; i < cursor_left(&content); i += SECTOR_BYTES) {
        uint8_t filling = content.at[i] == 0xff ? 0xff : 0;
        *hole = (Cursor){content.start, content.at + i, content.at + i};
        while (hole->end < content.end && *hole->end == filling)
            hole->end++;
        while (cursor_left(hole) && hole->at > content.at && hole->at[-1] == filling)
            hole->at--;
        if (cursor_left(hole) >= SECTOR_BYTES)
            return true;
    }
    return false;
}

Status cursor_refuse_holes(Cursor text)
{
    Cursor hole;
    return cursor_find_hole(text, &hole) ? INVALID_AT_LINE(&hole, HOLE_MESSAGE, cursor_left(&hole), *hole.at)
                                         : STATUS_OK;
}

size_t cursor_line_number(const Cursor *cursor)
{
    size_t number = 1;
    for (const uint8_t *byte = cursor->start; byte < cursor->at; byte++)
        number += *byte == '\n' || (*byte == '\r' && (byte + 1 == cursor->end || byte[1] != '\n'));
    return number;
}

bool cursor_line(Cursor *cursor, Cursor *line)
{
    *line = *cursor;
    if (cursor->at == cursor->end)
        return false;
    /* Searched a stretch at a time, so that a file with no LF at all is not scanned whole for every line. */
    const uint8_t *stop = NULL;
    while (!stop && cursor->at < cursor->end) {
        size_t stretch = cursor_left(cursor) < 256 ? cursor_left(cursor) : 256;
        const uint8_t *feed = memchr(cursor->at, '\n', stretch);
        const uint8_t *back = memchr(cursor->at, '\r', feed ? (size_t)(feed - cursor->at) : stretch);
        stop = back ? back : feed;
        cursor->at = stop ? stop : cursor->at + stretch;
    }
    line->end = cursor->at;
    cursor_skip(cursor, "\r");
    cursor_skip(cursor, "\n");
    return true;
}

bool cursor_word(Cursor *cursor, Cursor *word)
{
    bool found = cursor_skip_blanks(cursor);
    *word = *cursor;
    while (cursor->at < cursor->end && !is_blank(*cursor->at))
        cursor->at++;
    word->end = cursor->at;
    return found;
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

void cursor_trim(Cursor *text)
{
    cursor_skip_blanks(text);
    while (text->end > text->at && is_blank(text->end[-1]))
        text->end--;
}

bool cursor_equals(const Cursor *a, const Cursor *b)
{
    return cursor_left(a) == cursor_left(b) && (cursor_left(a) == 0 || memcmp(a->at, b->at, cursor_left(a)) == 0);
}

Excerpt cursor_excerpt(const Cursor *cursor)
{
    Excerpt excerpt = {""};
    size_t room = sizeof excerpt.text - 4, length = cursor_left(cursor) < room ? cursor_left(cursor) : room;
    for (size_t i = 0; i < length; i++)
        excerpt.text[i] = cursor->at[i] >= ' ' && cursor->at[i] < 0x7f ? (char)cursor->at[i] : '?';
    if (length < cursor_left(cursor))
        memcpy(excerpt.text + length, "...", 4);
    return excerpt;
}
