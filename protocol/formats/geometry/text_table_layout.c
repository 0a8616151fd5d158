/* Finds what is what in a table: titles, the header, the first and last row of points, the delimiter and the decimal
 * mark. */
#include "protocol/formats/geometry/text_table.h"

#include <stdio.h>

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

static Status add_name(Table *table, const Cursor *cell)
{
    char name[COLUMN_NAME_LIMIT];
    size_t length = cell_text(cell, name, sizeof name);
    for (size_t i = 0; i < length; i++)
        name[i] = (uint8_t)name[i] < ' ' ? ' ' : name[i];
    return table_add(table, name, length, DTYPE_F64);
}

/* Between blanks, the unit in "X (m)" is a cell of its own. */
static void add_unit(const Table *table, const Cursor *cell)
{
    char *name = table->columns[table->count - 1].name;
    size_t length = strlen(name);
    if (length < COLUMN_NAME_LIMIT)
        snprintf(name + length, COLUMN_NAME_LIMIT - length, " %.*s", (int)cursor_left(cell), (const char *)cell->at);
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
        else if (!is_word || (*cell->at != '(' && *cell->at != '['))
            TRY(add_name(&file->table, cell));
        else if (file->table.count)
            add_unit(&file->table, cell);
    }
    *fits = text_table_find_plan(&file->table);
    return STATUS_OK;
}

static Status try_header_any_way(TextTable *file, Cursor line, bool *fits)
{
    *fits = false;
    for (int i = 0; i < COUNT_OF(delimiters) && !*fits; i++) {
        TRY(try_header(file, line, delimiters[i], fits));
        if (*fits && !cursor_left(&file->text)) /* no row shows it */
            file->delimiter = delimiters[i];
    }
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
    if (first.numbers > 3)
        return INVALID_FIELD(
            "columns",
            "line %zu: the header \"%s\" does not say which columns are the coordinates; name them, as in id,x,y,z",
            cursor_line_number(&above), cursor_excerpt(&above).text);
    warn(reading->warnings,
         "%s: line %zu names no x and y, so the first columns of numbers were taken as the coordinates.", reading->name,
         cursor_line_number(&above));
    return STATUS_OK;
}

/* pandas heads unnamed columns with 0, 1, 2, after an empty cell if it writes row numbers. Its floats all have a mark.
 */
static void skip_numbered_header(TextTable *file)
{
    Cursor text = file->text;
    Row *row = &file->row;
    row_split(&text, file->delimiter, row);
    int first = row->filled && !cursor_left(row->cells), width = row->filled;
    for (int i = first; i < width; i++) {
        char number[16];
        snprintf(number, sizeof number, "%d", i - first);
        if (!cursor_is(&row->cells[i], number))
            return;
    }
    Cursor rest = text;
    if (!row_next(&rest, file->delimiter, row) || row->filled < first + 2)
        return;
    for (const Cursor *cell = row->cells; !first && cell < row->cells + 2; cell++)
        if (!memchr(cell->at, '.', cursor_left(cell)) && !memchr(cell->at, ',', cursor_left(cell)))
            return;
    file->text.at = row->line.at;
    file->has_index = first;
}

/* The word with which a spreadsheet's row of totals begins, or NULL. */
static const char *summary_word(const Row *row)
{
    const Cursor *cell = row->cells;
    while (!cursor_left(cell))
        cell++;
    Cursor label = *cell;
    label.end -= label.end[-1] == ':';
    for (const char *const *word =
             NAMES("total", "totals", "grand total", "sum", "average", "avg", "mean", "median", "count", "minimum",
                   "maximum", "min", "max", "stdev", "std", "summe", "gesamt", "mittelwert", "moyenne");
         *word; word++)
        if (cursor_is(&label, *word))
            return *word;
    return NULL;
}

/* Ends the text before the rows of totals at its foot. "Max" alone may be a point's name. */
static void drop_summary_rows(const Reading *reading, TextTable *file)
{
    enum { MOST_LINES = 64 };
    const uint8_t *end = file->text.end;
    Cursor line = file->text;
    line.at = end;
    for (int lines = 0; lines < MOST_LINES && line.at > file->text.at; lines++) {
        for (line.end = line.at--; line.at > file->text.at && line.at[-1] != '\n' && line.at[-1] != '\r';)
            line.at--;
        Cursor rest = line;
        if (!row_next(&rest, file->delimiter, &file->row))
            continue;
        const char *word = summary_word(&file->row);
        if (!word || line.at == file->text.at)
            break;
        if (end != file->text.end || (strcmp(word, "max") != 0 && strcmp(word, "min") != 0))
            file->text.end = line.at;
        else
            end = NULL; /* it goes if the row above it does */
    }
    if (file->text.end != reading->content->data + reading->content->size)
        warn(reading->warnings, "%s ends with a row of totals, which is no point.", reading->name);
}

/* Now that the columns are known, a line such as "#2,4.5,5.5" is seen to be a point, also above the first row. */
static void admit_hash_names(TextTable *file, const uint8_t *top)
{
    Column *axes[4];
    if (!table_find_coordinates(&file->table, axes))
        return;
    file->row.x_cell = (int)(axes[0] - file->table.columns);
    file->row.y_cell = (int)(axes[1] - file->table.columns);
    Cursor text = file->text, line;
    for (text.at = top; text.at < file->text.at && cursor_line(&text, &line);)
        if (row_has_hash_name(line, file->delimiter, &file->row))
            file->text.at = line.at;
}

Status text_table_find_layout(Reading *reading, TextTable *file)
{
    *file = (TextTable){.table.arena = reading->arena, .promised = -1, .row.capacity = TABLE_MOST_COLUMNS + 1};
    TRY(ARENA_NEW(reading->arena, (size_t)file->row.capacity, &file->row.cells));
    TRY(cursor_over_text(reading->content, &file->text));
    TRY(find_header(file));
    Cursor above = file->text;
    const uint8_t *top = above.end = above.at;
    Shape first = find_first_row(file, &above);
    file->delimiter = first.delimiter;
    bool has_header = false;
    if (cursor_left(&file->header))
        TRY(adopt_header(file, &has_header));
    if (!cursor_left(&file->text) && (!has_header || cursor_left(&above)))
        return INVALID_AT_LINE(&above, "expected a row of coordinates, found \"%s\"", cursor_excerpt(&above).text);
    if (has_header) {
        admit_hash_names(file, top);
    } else {
        file->header = (Cursor){0};
        skip_numbered_header(file);
    }
    drop_summary_rows(reading, file);
    file->point = find_decimal_mark(file);
    if (reading->columns) {
        file->table.count = 0;
        TRY(table_add_listed(&file->table, reading->columns, DTYPE_F64));
        reading->columns = NULL;
    } else if (has_header) {
        return text_table_find_height(file);
    } else {
        TRY(judge_unknown_header(reading, file, above, first));
        TRY(text_table_guess_names(reading, file));
    }
    admit_hash_names(file, top);
    return STATUS_OK;
}
