#include "protocol/formats/colors.h"
#include "protocol/formats/geometry/text_table.h"
#include "protocol/formats/number.h"

#include <inttypes.h>

enum { MOST_NAMED_COLUMNS = 12 };

typedef struct {
    TextTable file;
    Reading *reading;
    Object *object;
    int64_t rows, promised_until; /* the row at which the last count line's points end */
    int needed;                   /* cells that a row must have: up to the last column of numbers */
    int text_columns;
    bool has_gaps; /* among the coordinates */
} Reader;

/* Only of the first few, since finding a line's number takes a scan. */
static void warn_of_text(Reader *reader, const Column *column, const Cursor *cell)
{
    if (++reader->text_columns > MOST_NAMED_COLUMNS) {
        warn(reader->reading->warnings, "%s: more columns of text were skipped.", reader->reading->name);
        return;
    }
    warn(reader->reading->warnings, "%s: the column \"%s\" was skipped, because it holds text: \"%s\" on line %zu.",
         reader->reading->name, column->name, cursor_excerpt(cell).text, cursor_line_number(cell));
}

/* Passes over the columns that begin with text. */
static Status choose_columns(Reader *reader)
{
    TextTable *file = &reader->file;
    Cursor text = file->text;
    row_split(&text, file->delimiter, &file->row);
    for (int i = 0; i < file->table.count; i++) {
        Column *column = &file->table.columns[i];
        bool is_text = i < file->row.count && cell_kind(&file->row.cells[i]) == CELL_TEXT;
        if (is_text && table_is_coordinate(&file->table, column))
            return INVALID_AT_LINE(&file->text, "expected a number for %s, found \"%s\"", column->name,
                                   cursor_excerpt(&file->row.cells[i]).text);
        if (is_text) {
            warn_of_text(reader, column, &file->row.cells[i]);
            column->dtype = DTYPE_NONE;
        }
        if (column->dtype != DTYPE_NONE)
            reader->needed = i + 1;
    }
    return STATUS_OK;
}

/* No more than there are line ends, nor than the bytes allow. */
static int64_t most_rows(const Reader *reader)
{
    const Cursor *text = &reader->file.text;
    size_t size = cursor_left(text), lines = 1, i = 1;
    for (; i + 128 <= size; i += 128) { /* a fixed count and a narrow sum let this vectorise */
        uint8_t ends = 0;
        for (size_t j = 0; j < 128; j++)
            ends += (uint8_t)((text->at[i + j] == '\r') | ((text->at[i + j] == '\n') & (text->at[i + j - 1] != '\r')));
        lines += ends;
    }
    lines += size > i ? size - i : 0;
    size_t allowed = size / (size_t)(reader->needed > 1 ? reader->needed : 1) + 1;
    return (int64_t)(lines < allowed ? lines : allowed);
}

static const uint8_t *skip_spaces(const uint8_t *at, const uint8_t *end, uint8_t delimiter)
{
    while (at < end && (*at == ' ' || (*at == '\t' && delimiter == BLANKS)))
        at++;
    return at;
}

/* A row of bare numbers, which nearly all are. False, with the text left as it was, for any other. */
static bool read_plain_row(TextTable *file, int64_t row)
{
    const uint8_t *at = file->text.at, *end = file->text.end;
    const uint8_t delimiter = file->delimiter, point = file->point == delimiter ? '.' : file->point;
    for (const Column *column = file->table.columns, *last = column + file->table.count - 1;; column++) {
        if (!column->data || !(at = parse_number(skip_spaces(at, end, delimiter), end, point, column_at(column, row))))
            return false;
        if (column == last)
            break;
        if (at == end || (*at != delimiter && !(*at == '\t' && delimiter == BLANKS)))
            return false;
        at++;
    }
    at = skip_spaces(at, end, delimiter);
    if (at < end && *at != '\n' && *at != '\r')
        return false;
    at += at < end && *at == '\r';
    file->text.at = at + (at < end && *at == '\n');
    return true;
}

static Status refuse_width(const TextTable *file)
{
    const Row *row = &file->row;
    bool is_short = row->count < file->table.count;
    const char *hint = is_short && row->line.end == file->text.end ? "; the file is cut off"
                       : !is_short && file->delimiter == ','
                           ? "; if it has decimal commas, save it with decimal points or semicolons"
                           : "";
    return INVALID_AT_LINE(&row->line, "\"%s\" has %d values, but the %s has %d%s", cursor_excerpt(&row->line).text,
                           is_short ? row->count : row->filled, cursor_left(&file->header) ? "header" : "first row",
                           file->table.count, hint);
}

static Status drop_column(Reader *reader, Column *column, const Cursor *cell)
{
    if (cell_kind(cell) == CELL_NUMBER)
        return INVALID_AT_LINE(cell,
                               "\"%s\" has another decimal mark than the '%c' before it, or a thousands separator; use "
                               "one mark, and no separators",
                               cursor_excerpt(cell).text, reader->file.point);
    if (column->channels > 1)
        return INVALID_AT_LINE(cell, "expected a number for %s, found \"%s\"", column->name, cursor_excerpt(cell).text);
    warn_of_text(reader, column, cell);
    object_remove(reader->object, column->member);
    column->data = NULL;
    return STATUS_OK;
}

static Status store_cells(Reader *reader)
{
    TextTable *file = &reader->file;
    const Row *row = &file->row;
    const Column *last = &file->table.columns[file->table.count - 1];
    bool text_may_run_on = file->delimiter == BLANKS && !last->data;
    if (row->count < reader->needed || (row->filled > file->table.count && !text_may_run_on))
        return refuse_width(file);
    for (int i = 0; i < reader->needed; i++) {
        Column *column = &file->table.columns[i];
        const Cursor *cell = &row->cells[i];
        CellKind kind = column->data ? cell_value(cell, file->point, column_at(column, reader->rows)) : CELL_NUMBER;
        if (kind == CELL_TEXT)
            TRY(drop_column(reader, column, cell));
        else if (kind == CELL_EMPTY && cell->end == file->text.end && column->channels > 1)
            return INVALID_AT_LINE(cell, "the file is cut off: %s is missing", column->name);
        else if (kind == CELL_EMPTY && column->member == reader->object->members[0].name)
            reader->has_gaps = true;
    }
    reader->rows++;
    return STATUS_OK;
}

static Status check_promise(const Reader *reader)
{
    if (reader->rows < reader->promised_until)
        return INVALID_AT_LINE(&reader->file.text,
                               "the file is cut off: its count promises %" PRId64 " points, and %" PRId64 " follow",
                               reader->file.promised, reader->file.promised - (reader->promised_until - reader->rows));
    return STATUS_OK;
}

/* Files that were joined repeat their header, and a PTS file has a count before each scan. */
static Status read_other_row(Reader *reader)
{
    TextTable *file = &reader->file;
    if (!row_next(&file->text, file->delimiter, &file->row))
        return STATUS_OK;
    if (cursor_equals(&file->row.line, &file->header))
        return STATUS_OK;
    if (file->promised >= 0 && reader->rows == reader->promised_until && row_is_count(&file->row, &file->promised)) {
        reader->promised_until += file->promised < INT32_MAX ? file->promised : INT32_MAX;
        return STATUS_OK;
    }
    return store_cells(reader);
}

static Status keep_rows(Object *object, int64_t rows)
{
    for (int i = 0; i < object->member_count; i++) {
        Member *member = &object->members[i];
        Array kept = member->array;
        kept.shape[0] = rows;
        TRY(array_view(&kept, member->array.buffer, 0));
        array_release(&member->array);
        member->array = kept;
    }
    return STATUS_OK;
}

Status text_table_read(Reading *reading, Object *object)
{
    Reader reader = {.reading = reading, .object = object};
    TextTable *file = &reader.file;
    TRY(text_table_survey(reading, file));
    TRY(choose_columns(&reader));
    TRY(table_allocate(&file->table, ROWS_ARE_POINTS, most_rows(&reader), object));
    reader.promised_until = file->promised;
    while (cursor_left(&file->text) && interruption_check() == STATUS_OK)
        if (read_plain_row(file, reader.rows))
            reader.rows++;
        else
            TRY(read_other_row(&reader));
    TRY(interruption_check());
    TRY(check_promise(&reader));
    if (reader.has_gaps)
        warn(reading->warnings, "%s: some points lack a coordinate, and are NaN.", reading->name);
    TRY(keep_rows(object, reader.rows));
    return colors_settle_type(object, "colors");
}
