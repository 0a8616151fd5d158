/* Text that is nothing but numbers and keywords between blanks, however a spreadsheet has saved it. */
#pragma once

#include "protocol/formats/cursor.h"
#include "protocol/formats/format.h"

/* A cursor over the file, or over a copy with the same lines in which separators, quotes and # comments are blanks
 * and decimal commas are points. The first line of content must hold no decimals: a comma there is a separator. */
Status numeric_text_open(const Reading *reading, Cursor *text);

/* The same for the first lines alone, which `start` will hold: enough to recognise a format. */
typedef struct {
    uint8_t bytes[1024];
} TextStart;
Cursor numeric_text_peek(const Reading *reading, TextStart *start);

/* Takes the next line that is not blank. */
bool cursor_filled_line(Cursor *text, Cursor *line);
int64_t cursor_count_words(Cursor text);

/* Refuses, before anything is allocated for them, `count` records of `words` each that the text is too short for. */
Status cursor_require_words(const Cursor *text, int64_t count, int words, const char *what);

Status cursor_finite_numbers(Cursor *text, const char *what, int64_t count, double *values);
Status cursor_bounded_integer(Cursor *text, const char *what, int64_t least, int64_t most, int64_t *value);

/* Refuses anything but blanks after `what`. */
Status cursor_require_end(Cursor *text, const char *what);
