#include "protocol/formats/text_cells.h"

#include "protocol/formats/number.h"

#include <ctype.h>
#include <math.h>

enum { LONGEST_QUOTED = 1 << 16, LONGEST_FORMATTED = 48 };

static bool is_padding(uint8_t byte, uint8_t delimiter)
{
    return byte == ' ' || (byte == '\t' && delimiter != '\t') || byte == 0x1a; /* DOS ends a file with Ctrl-Z */
}

static bool at_line_end(const Cursor *text)
{
    return text->at == text->end || *text->at == '\n' || *text->at == '\r';
}

static bool at_cell_end(const Cursor *text, uint8_t delimiter)
{
    return at_line_end(text) || *text->at == delimiter || (delimiter == BLANKS && *text->at == '\t');
}

static void skip_padding(Cursor *text, uint8_t delimiter)
{
    while (text->at < text->end && is_padding(*text->at, delimiter))
        text->at++;
}

/* A quote that does not close at the end of a cell is plain text. */
static bool take_quoted(Cursor *text, uint8_t delimiter, Cursor *cell)
{
    Cursor rest = *text;
    if (!cursor_skip(&rest, "\""))
        return false;
    const uint8_t *limit = cursor_left(&rest) > LONGEST_QUOTED ? rest.at + LONGEST_QUOTED : rest.end, *quote;
    do {
        if (rest.at >= limit || !(quote = memchr(rest.at, '"', (size_t)(limit - rest.at))))
            return false;
        rest.at = quote + 1;
    } while (cursor_skip(&rest, "\""));
    if (delimiter != BLANKS)
        skip_padding(&rest, delimiter);
    if (!at_cell_end(&rest, delimiter))
        return false;
    *cell = (Cursor){.start = text->start, .at = text->at + 1, .end = quote};
    *text = rest;
    return true;
}

static Cursor take_cell(Cursor *text, uint8_t delimiter)
{
    Cursor cell = *text;
    if (!take_quoted(text, delimiter, &cell)) {
        while (!at_cell_end(text, delimiter))
            text->at++;
        cell.end = text->at;
    }
    skip_padding(&cell, BLANKS);
    while (cell.end > cell.at && is_padding(cell.end[-1], BLANKS))
        cell.end--;
    return cell;
}

static bool is_spreadsheet_error(Cursor cell)
{
    static const char *const errors[] = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"};
    for (int i = 0; i < COUNT_OF(errors); i++)
        if (cursor_skip(&cell, errors[i]))
            return true;
    return false;
}

void row_split(Cursor *text, uint8_t delimiter, Row *row)
{
    row->line = *text;
    row->count = row->filled = 0;
    for (bool more = true; more; text->at += more) {
        skip_padding(text, delimiter);
        bool may_be_name = row->count == 0 && row->x_cell && row->y_cell;
        if (delimiter == BLANKS &&
            (at_line_end(text) || (*text->at == '#' && !may_be_name && !is_spreadsheet_error(*text))))
            break;
        Cursor cell = take_cell(text, delimiter);
        if (row->count < row->capacity)
            row->cells[row->count++] = cell;
        if (cursor_left(&cell))
            row->filled = row->count;
        more = !at_line_end(text);
    }
    Cursor rest;
    cursor_line(text, &rest);
    row->line.end = rest.end;
}

/* Copies a cell with its typographic minus and its no-break spaces in ASCII. Returns the length. */
static size_t copy_plain(Cursor cell, uint8_t *plain)
{
    size_t length = 0;
    while (cursor_left(&cell))
        if (cursor_skip(&cell, "\u2212"))
            plain[length++] = '-';
        else if (cursor_skip(&cell, "\u00a0") || cursor_skip(&cell, "\u202f"))
            plain[length++] = ' ';
        else
            plain[length++] = *cell.at++;
    return length;
}

/* A number as a spreadsheet shows it: "1,234,567.5" or "1 234 567,5". With no decimal mark after it, a comma or a
 * point is not taken to group digits, since it could be the mark. */
static bool parse_formatted(const Cursor *cell, uint8_t point, double *value)
{
    uint8_t plain[LONGEST_FORMATTED];
    if (cursor_left(cell) > sizeof plain)
        return false;
    uint8_t *end = plain + copy_plain(*cell, plain), *mark = memchr(plain, point, (size_t)(end - plain));
    uint8_t *start = mark ? mark : end;
    int digits = 0;
    for (const uint8_t *at = start; at > plain;) {
        uint8_t byte = *--at;
        bool groups = digits == 3 && at > plain && byte && strchr(mark ? ",. '" : " '", byte);
        digits = groups ? 0 : digits + (isdigit(byte) != 0);
        if (!groups)
            *--start = byte;
    }
    bool was_grouped = start > plain;
    return (!was_grouped || (digits >= 1 && digits <= 3)) && parse_number(start, end, point, value) == end;
}

CellKind cell_value(const Cursor *cell, uint8_t point, double *value)
{
    static const char *const absent[] = {"", "na", "n/a", "null", "none", "-"};
    if (parse_number(cell->at, cell->end, point, value) == cell->end || parse_formatted(cell, point, value))
        return CELL_NUMBER;
    *value = NAN;
    for (int i = 0; i < COUNT_OF(absent); i++)
        if (cursor_is(cell, absent[i]))
            return CELL_EMPTY;
    return is_spreadsheet_error(*cell) ? CELL_EMPTY : CELL_TEXT;
}

CellKind cell_kind(const Cursor *cell)
{
    double value;
    CellKind kind = cell_value(cell, '.', &value);
    return kind == CELL_TEXT ? cell_value(cell, ',', &value) : kind;
}

bool may_begin_cell(bool could_before, uint8_t previous)
{
    return previous == ',' || previous == ';' || previous < ' ' ||
           (could_before && (previous == ' ' || previous == '"'));
}

size_t cell_text(const Cursor *cell, char *text, size_t capacity)
{
    size_t length = 0;
    bool at_start = true;
    for (const uint8_t *at = cell->at; at < cell->end && length < capacity; at++) {
        at +=
            at + 1 < cell->end && ((*at == '"' && at[1] == '"') || (at_start && *at == '\'' && strchr("=+-@", at[1])));
        text[length++] = (char)*at;
        at_start = may_begin_cell(at_start, *at);
    }
    return length;
}

bool skip_comment_mark(Cursor *line)
{
    Cursor rest = *line;
    skip_padding(&rest, BLANKS);
    cursor_skip(&rest, "\""); /* a spreadsheet quotes a comment that has a comma in it */
    if (is_spreadsheet_error(rest) ||
        !(cursor_skip(&rest, "#") || cursor_skip(&rest, "//") || cursor_skip(&rest, "%") || cursor_skip(&rest, "!")))
        return false;
    *line = rest;
    return true;
}

bool row_has_hash_name(Cursor text, uint8_t delimiter, Row *row)
{
    if (!row->x_cell || !row->y_cell)
        return false;
    row_split(&text, delimiter, row);
    const Cursor *name = row->cells;
    return row->filled > row->x_cell && row->filled > row->y_cell && cursor_left(name) > 1 && name->at[0] == '#' &&
           !is_blank(name->at[1]) && cell_kind(&row->cells[row->x_cell]) == CELL_NUMBER &&
           cell_kind(&row->cells[row->y_cell]) == CELL_NUMBER;
}

bool row_next(Cursor *text, uint8_t delimiter, Row *row)
{
    while (cursor_left(text) && !is_interrupted(interruption_watched)) {
        Cursor comment = *text;
        if (skip_comment_mark(&comment) && !row_has_hash_name(*text, delimiter, row)) {
            cursor_line(text, &comment);
            continue;
        }
        row_split(text, delimiter, row);
        if (row->filled)
            return true;
    }
    return false;
}

bool row_is_count(const Row *row, int64_t *count)
{
    return row->filled == 1 && parse_integer(row->cells[0].at, row->cells[0].end, count) == row->cells[0].end &&
           *count >= 0;
}
