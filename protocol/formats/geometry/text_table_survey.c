#include "protocol/formats/geometry/text_table.h"

/* In order of preference: a semicolon or a tab may stand beside decimal commas. */
static const uint8_t delimiters[] = {';', '\t', '|', ',', BLANKS};

enum { LONGEST_HEADER_SEARCH = 256 };

/* What a line holds, under the delimiter that finds the most numbers in it. */
typedef struct {
    uint8_t delimiter;
    int numbers, others;
    bool begins_with_text;
} Shape;

static Shape shape_with(Cursor text, uint8_t delimiter, Row *row)
{
    row_split(&text, delimiter, row);
    Shape shape = {delimiter, .begins_with_text = row->filled && cell_kind(row->cells) == CELL_TEXT};
    for (int i = 0; i < row->filled; i++)
        shape.numbers += cell_kind(&row->cells[i]) == CELL_NUMBER;
    shape.others = row->filled - shape.numbers;
    return shape;
}

/* Leaves `row` split that way. */
static Shape shape_of(Cursor text, Row *row)
{
    Shape best = shape_with(text, delimiters[0], row);
    for (int i = 1; i < COUNT_OF(delimiters); i++) {
        Shape shape = shape_with(text, delimiters[i], row);
        if (shape.numbers > best.numbers || (shape.numbers == best.numbers && shape.others < best.others))
            best = shape;
    }
    return shape_with(text, best.delimiter, row);
}

/* Undoes doubled quotes, and the apostrophe that keeps a name from being a formula. */
static Status add_name(Table *table, const Cursor *cell)
{
    char name[COLUMN_NAME_LIMIT];
    size_t length = 0;
    for (const uint8_t *at = cell->at; at < cell->end && length < sizeof name; at++) {
        at += at + 1 < cell->end && ((*at == '"' && at[1] == '"') || (*at == '\'' && strchr("=+-@", at[1])));
        name[length++] = *at < ' ' ? ' ' : (char)*at;
    }
    return table_add(table, name, length, DTYPE_F64);
}

/* Takes the line as the names of the columns. `*fits` tells whether the coordinates are among them. */
static Status try_header(TextTable *file, Cursor line, uint8_t delimiter, bool *fits)
{
    Row *row = &file->row;
    skip_comment_mark(&line);
    row_split(&line, delimiter, row);
    file->table.count = 0;
    for (int i = 0; i < row->filled && i < TABLE_MOST_COLUMNS; i++) {
        const Cursor *cell = &row->cells[i];
        bool is_word = delimiter == BLANKS && cursor_left(cell);
        if (is_word && cell->end[-1] == ':') /* "# columns: x y z" */
            file->table.count = 0;
        else if (!is_word || (*cell->at != '(' && *cell->at != '[')) /* "X (m)" */
            TRY(add_name(&file->table, cell));
    }
    *fits = table_names_coordinates(&file->table);
    return STATUS_OK;
}

static Status try_header_any_way(TextTable *file, Cursor line, bool *fits)
{
    *fits = false;
    for (int i = 0; i < COUNT_OF(delimiters) && !*fits; i++)
        TRY(try_header(file, line, delimiters[i], fits));
    return STATUS_OK;
}

static bool is_comment_line(Cursor line)
{
    return skip_comment_mark(&line);
}

/* The last line above the numbers that names the coordinates. A comment counts only if no other line does. */
static Status find_header(TextTable *file)
{
    Cursor text = file->text, line;
    bool found_plain = false;
    for (int i = 0; i < LONGEST_HEADER_SEARCH && cursor_line(&text, &line); i++) {
        bool is_comment = is_comment_line(line), fits;
        Shape shape = shape_of(line, &file->row);
        if (!is_comment && shape.numbers >= 2 && (shape.others == 0 || found_plain))
            break;
        if (is_comment ? found_plain : shape.numbers > shape.others)
            continue;
        TRY(try_header_any_way(file, line, &fits));
        if (fits) {
            file->header = line;
            found_plain = !is_comment;
        }
    }
    if (found_plain)
        file->text.at = file->header.end;
    return STATUS_OK;
}

/* "Scan 12 of 40" is a title; "P1 10.5 20.5 oak" is a point if the next line is like it. */
static bool is_title(TextTable *file, Shape shape, Cursor rest)
{
    if (shape.numbers < 2)
        return true;
    if (shape.others < 2 || cursor_left(&file->header) || !row_next(&rest, BLANKS, &file->row))
        return false;
    rest.at = file->row.line.at;
    Shape next = shape_of(rest, &file->row);
    return shape.begins_with_text
               ? next.numbers != shape.numbers || next.delimiter != shape.delimiter || !next.begins_with_text
               : shape.numbers < 3 && next.numbers > shape.numbers;
}

/* Moves to the first row of points, past titles, units and a count. `*above` is the last title. */
static Shape find_first_row(TextTable *file, Cursor *above)
{
    for (Cursor rest = file->text; row_next(&rest, BLANKS, &file->row);) {
        Cursor line = file->row.line;
        file->text.at = line.at;
        Shape shape = shape_of(file->text, &file->row);
        int64_t count;
        if (row_is_count(&file->row, &count))
            file->promised = count;
        else if (!is_title(file, shape, rest))
            return shape;
        else if (shape.numbers + shape.others > 0)
            *above = line;
    }
    file->text.at = file->text.end;
    return (Shape){.delimiter = ','};
}

static void split_first_row(TextTable *file)
{
    Cursor text = file->text;
    row_split(&text, file->delimiter, &file->row);
}

/* Prefers the delimiter that gives the header and the first row the same cells. */
static Status adopt_header(TextTable *file, bool *fits)
{
    for (int i = 0; i < COUNT_OF(delimiters); i++) {
        TRY(try_header(file, file->header, delimiters[i], fits));
        if (*fits && shape_with(file->text, delimiters[i], &file->row).numbers >= 2 &&
            file->row.filled <= file->table.count && file->table.count <= file->row.count) {
            file->delimiter = delimiters[i];
            return STATUS_OK;
        }
    }
    TRY(try_header_any_way(file, file->header, fits));
    split_first_row(file);
    if (is_comment_line(file->header))
        *fits = file->row.filled == file->table.count || cursor_left(&file->text) == 0;
    return STATUS_OK;
}

/* The first row that has a fraction decides. */
static uint8_t find_decimal_mark(TextTable *file)
{
    Cursor text = file->text;
    for (bool is_first = true; row_next(&text, file->delimiter, &file->row); is_first = false) {
        int votes = 0;
        double value;
        for (int i = 0; i < file->row.filled; i++)
            votes += (cell_value(&file->row.cells[i], '.', &value) == CELL_NUMBER) -
                     (cell_value(&file->row.cells[i], ',', &value) == CELL_NUMBER);
        if (votes)
            return votes > 0 ? '.' : ',';
        if (is_first && !memchr(text.at, file->delimiter == ',' ? '"' : ',', cursor_left(&text)))
            break;
    }
    return '.';
}

/* A line of as many words as there are columns is a header, though it names no x and y. */
static Status judge_unknown_header(Reading *reading, TextTable *file, Cursor above, Shape first)
{
    Shape shape = shape_with(above, file->delimiter, &file->row);
    if (shape.numbers + shape.others != first.numbers + first.others || shape.numbers)
        return STATUS_OK;
    if (first.numbers > 3 && file->delimiter != BLANKS)
        return INVALID_AT_LINE(&above,
                               "the header \"%s\" does not say which columns are the coordinates; call them x, y and z",
                               cursor_excerpt(&above).text);
    warn(reading->warnings,
         "%s: line %zu names no x and y, so the first columns of numbers were taken as the coordinates.", reading->name,
         cursor_line_number(&above));
    return STATUS_OK;
}

Status text_table_survey(Reading *reading, TextTable *file)
{
    *file = (TextTable){.table.arena = reading->arena, .promised = -1, .row.capacity = TABLE_MOST_COLUMNS + 1};
    TRY(ARENA_NEW(reading->arena, (size_t)file->row.capacity, &file->row.cells));
    TRY(cursor_over_text(reading->content, &file->text));
    TRY(find_header(file));
    Cursor above = file->text;
    above.end = above.at;
    Shape first = find_first_row(file, &above);
    file->delimiter = first.delimiter;
    bool has_header = false;
    if (cursor_left(&file->header))
        TRY(adopt_header(file, &has_header));
    if (!cursor_left(&file->text) && (!has_header || cursor_left(&above)))
        return INVALID_AT_LINE(&above, "expected a row of coordinates, found \"%s\"", cursor_excerpt(&above).text);
    file->point = find_decimal_mark(file);
    if (reading->columns) {
        file->table.count = 0;
        TRY(table_add_listed(&file->table, reading->columns, DTYPE_F64));
        reading->columns = NULL;
        return STATUS_OK;
    }
    if (has_header)
        return STATUS_OK;
    file->header = (Cursor){0};
    TRY(judge_unknown_header(reading, file, above, first));
    return text_table_guess_names(reading, file);
}
