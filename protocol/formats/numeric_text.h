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
