/* The bounds-checked position that every reader moves through a file, binary or text. */
#pragma once

#include "common/buffer.h"
#include "common/dtype.h"
#include "common/interruption.h"

#include <string.h>

typedef struct {
    const uint8_t *start; /* of the whole file, also in a cursor over one line, so that errors can count from it */
    const uint8_t *at, *end;
    bool big_endian;
    bool overrun; /* a binary read went past the end and gave zeros; cursor_check reports it */
} Cursor;

static inline Cursor cursor_over(const Buffer *content)
{
    return (Cursor){.start = content->data, .at = content->data, .end = content->data + content->size};
}

static inline size_t cursor_left(const Cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline size_t cursor_offset(const Cursor *cursor)
{
    return (size_t)(cursor->at - cursor->start);
}

/* `invalid_argument`, with "line 12: " or "byte 3400: " before the message. */
#define INVALID_AT_LINE(cursor, ...)                                                                           \
    (error_record(STATUS_INVALID_ARGUMENT, __VA_ARGS__), error_prefix("line %zu", cursor_line_number(cursor)), \
     STATUS_INVALID_ARGUMENT)
#define INVALID_AT_BYTE(cursor, ...)                                                                      \
    (error_record(STATUS_INVALID_ARGUMENT, __VA_ARGS__), error_prefix("byte %zu", cursor_offset(cursor)), \
     STATUS_INVALID_ARGUMENT)
#define INVALID_AT(cursor, is_text, ...) \
    ((is_text) ? INVALID_AT_LINE(cursor, __VA_ARGS__) : INVALID_AT_BYTE(cursor, __VA_ARGS__))

/* The next `size` bytes, or NULL if there are fewer. */
static inline const uint8_t *cursor_take(Cursor *cursor, size_t size)
{
    if (size > cursor_left(cursor)) {
        cursor->overrun = true;
        cursor->at = cursor->end;
        return NULL;
    }
    cursor->at += size;
    return cursor->at - size;
}

/* Copies one value in the cursor's byte order. Big-endian ones have 8 bytes at most. */
static inline void *cursor_read(Cursor *cursor, void *value, size_t size)
{
    const uint8_t *bytes = cursor_take(cursor, size);
    if (!bytes)
        return memset(value, 0, size);
    if (!cursor->big_endian || size > sizeof(uint64_t))
        return memcpy(value, bytes, size);
    uint64_t swapped = 0;
    for (size_t i = 0; i < size; i++)
        swapped = swapped << 8 | bytes[i];
    return memcpy(value, &swapped, size);
}

/* CURSOR_GET(cursor, uint32_t) */
#define CURSOR_GET(cursor, type)                 \
    __extension__({                              \
        type got_;                               \
        cursor_read(cursor, &got_, sizeof got_); \
        got_;                                    \
    })

/* One value of a type that the file declares. */
static inline double cursor_value(Cursor *cursor, Dtype dtype)
{
    switch (dtype) {
#define VALUE_CASE(name, type) \
    case name:                 \
        return (double)CURSOR_GET(cursor, type);
        EACH_DTYPE(VALUE_CASE) /* NOLINT(bugprone-branch-clone): bool is stored as u8 */
#undef VALUE_CASE
    default:
        return 0;
    }
}

/* Copies `count` values in the cursor's byte order. */
Status cursor_read_values(Cursor *cursor, Dtype dtype, size_t count, void *values, const char *what);

/* Refuse a file that ends inside `what`: after the reads, or before allocating for a count that it claims. */
Status cursor_check(const Cursor *cursor, const char *what);
Status cursor_require(const Cursor *cursor, uint64_t count, size_t size_each, const char *what);

/* Skips `text` if it comes next. */
bool cursor_skip(Cursor *cursor, const char *text);

static inline bool cursor_starts_with(Cursor cursor, const char *text)
{
    return cursor_skip(&cursor, text);
}

/* A cursor over text, past any UTF-8 byte-order mark. UTF-16 is refused by name. */
Status cursor_over_text(const Buffer *content, Cursor *cursor);

/* Finds a sector's worth of bytes that are all 0 or all 255, as a crash, a failed copy or erased flash leaves. */
bool cursor_find_hole(Cursor content, Cursor *hole);
#define HOLE_MESSAGE "the file is damaged, or was not written whole: %zu bytes in a row are %d"

/* In a text that has no counts, a hole would only hide some lines. */
Status cursor_refuse_holes(Cursor text);

/* Counted from 1, by a scan: for errors only. */
size_t cursor_line_number(const Cursor *cursor);

/* Takes the next line, without its LF, CRLF or CR. False at the end of the file. */
bool cursor_line(Cursor *cursor, Cursor *line);

/* The same for the next that is not blank. */
bool cursor_filled_line(Cursor *text, Cursor *line);

static inline bool is_blank(uint8_t byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* Skips spaces, tabs and line ends. False if nothing else is left. */
static inline bool cursor_skip_blanks(Cursor *cursor)
{
    while (cursor->at < cursor->end && is_blank(*cursor->at))
        cursor->at++;
    return cursor->at < cursor->end;
}

/* Skips spaces and tabs. False if the line ends there. */
static inline bool cursor_skip_spaces(Cursor *cursor)
{
    while (cursor->at < cursor->end && (*cursor->at == ' ' || *cursor->at == '\t'))
        cursor->at++;
    return cursor->at < cursor->end && *cursor->at != '\n' && *cursor->at != '\r';
}

/* Whether a parser that stopped at `after`, or failed with NULL, took a whole word. */
static inline bool cursor_ends_word(const Cursor *cursor, const uint8_t *after)
{
    return after && (after == cursor->end || is_blank(*after));
}

/* Takes the next run of non-blank bytes. False if there is none. */
bool cursor_word(Cursor *cursor, Cursor *word);
int64_t cursor_count_words(Cursor text);

/* Drops the blanks at both ends. */
void cursor_trim(Cursor *text);

bool cursor_equals(const Cursor *a, const Cursor *b);

static inline uint8_t lower_case(uint8_t byte)
{
    return byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte;
}

/* Whether what is left is `text`, in any letter case. A cursor that was never set is no text at all. */
static inline bool cursor_is(const Cursor *cursor, const char *text)
{
    size_t length = strlen(text), same = 0;
    if (!cursor->at || length != cursor_left(cursor))
        return false;
    while (same < length && lower_case(cursor->at[same]) == lower_case((uint8_t)text[same]))
        same++;
    return same == length;
}

/* The start of what is left, printable, for messages. */
typedef struct {
    char text[44];
} Excerpt;
Excerpt cursor_excerpt(const Cursor *cursor);

/* Numbers in text: cursor_numbers.c */

/* The next word as a number, or an error that names the line and `what` was expected. */
Status cursor_number(Cursor *cursor, const char *what, double *value);
Status cursor_integer(Cursor *cursor, const char *what, int64_t *value);

/* As cursor_number, but also with a decimal comma, which exporters write under some locales. */
Status cursor_local_number(Cursor *cursor, const char *what, double *value);

Status cursor_finite_numbers(Cursor *text, const char *what, int64_t count, double *values);
Status cursor_bounded_integer(Cursor *text, const char *what, int64_t least, int64_t most, int64_t *value);
Status cursor_count(Cursor *cursor, const char *what, int64_t *count); /* from 0 to INT32_MAX */

/* Takes a whole number if one starts here, whatever follows it. */
bool cursor_take_integer(Cursor *cursor, int64_t *value);

/* Refuses, before anything is allocated for them, `count` records of `words` each that the text is too short for. */
Status cursor_require_words(const Cursor *text, int64_t count, int words, const char *what);

/* Refuses anything but blanks after `what`. */
Status cursor_require_end(Cursor *text, const char *what);
