#include "protocol/formats/numeric_text.h"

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
    size_t i = 0;
    for (; i < cursor_left(text) && !is_interrupted(interruption_watched); i++) {
        uint8_t byte = text->at[i];
        in_comment = byte == '#' || (in_comment && byte != '\n' && byte != '\r');
        copy[i] = in_comment || byte == ';' || byte == '"' ? ' ' : byte == ',' ? comma : byte;
    }
    return (Cursor){.start = copy, .at = copy, .end = copy + i};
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
