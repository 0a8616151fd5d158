/* The rows and cells of a text table, as programs and spreadsheets write them. */
#pragma once

#include "protocol/formats/cursor.h"

/* As a delimiter: any run of spaces and tabs. */
#define BLANKS ' '

typedef struct {
    Cursor *cells; /* without their padding and quotes */
    int capacity, count;
    int filled; /* `count`, less the empty cells at the end */
    Cursor line;
    int x_cell, y_cell; /* if neither is 0, a line that has numbers there is a point even if its name begins with # */
} Row;

typedef enum { CELL_NUMBER, CELL_EMPTY, CELL_TEXT } CellKind;

/* Takes one row, and its line end. Cells beyond the row's capacity are dropped. */
void row_split(Cursor *text, uint8_t delimiter, Row *row);

/* An empty cell, or a word for one such as NA, is NaN. */
CellKind cell_value(const Cursor *cell, uint8_t point, double *value);

/* With either decimal mark. */
CellKind cell_kind(const Cursor *cell);

/* Whether some spreadsheet would take a cell to begin after this byte, and so run a formula there. */
bool may_begin_cell(bool could_before, uint8_t previous);

/* Copies a cell without its doubled quotes, or the apostrophe that keeps text from being a formula. Returns the length.
 */
size_t cell_text(const Cursor *cell, char *text, size_t capacity);

/* Skips the "#", "//", "%" or "!" that begins a comment line. */
bool skip_comment_mark(Cursor *line);

/* Whether the line that comes next is a point with a name such as #2. Leaves `row` undefined. */
bool row_has_hash_name(Cursor text, uint8_t delimiter, Row *row);

/* Takes the next row that is neither empty nor a comment. False at the end of the text. */
bool row_next(Cursor *text, uint8_t delimiter, Row *row);

/* Whether the row is one whole number: how many points follow. */
bool row_is_count(const Row *row, int64_t *count);
