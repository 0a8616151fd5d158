#include "protocol/formats/colors.h"
#include "protocol/formats/encoding.h"
#include "protocol/formats/geometry/text_table.h"
#include "protocol/formats/number.h"
#include "protocol/formats/stretches.h"
#include "protocol/text_field.h"

#include <inttypes.h>
#include <math.h>

enum { SHORTEST_CODE = 5 }; /* shorter numbers, such as hours and bearings, are often padded with zeros */

/* A column is read as float64 until a cell of it is text, or it turns out to hold long integers. The rows are then read
 * once more. */
typedef struct {
    TextTable file;
    Reading *reading;
    Object *object;
    int64_t rows, promised_until; /* the row at which the last count line's points end */
    int needed;                   /* cells that a row must have */
    int usual; /* the first row's, up to its last number: a last line with fewer, and no line end, is cut off */
    Dictionary *dictionaries; /* by column */
    Writer *scratch;
    bool has_gaps; /* among the coordinates */
    bool has_text, must_read_again;
} Reader;

/* A row may end early, as rows without a remark do. Between blanks, or with no header, it still needs its numbers. */
static void count_needed(Reader *reader)
{
    TextTable *file = &reader->file;
    Cursor text = file->text;
    row_split(&text, file->delimiter, &file->row);
    bool is_strict = file->delimiter == BLANKS || !cursor_left(&file->header);
    for (int i = 0; i < file->table.count; i++) {
        const Column *column = &file->table.columns[i];
        bool has_number = i < file->row.count && cell_kind(&file->row.cells[i]) == CELL_NUMBER;
        if (column->dtype != DTYPE_NONE && (table_is_coordinate(&file->table, column) || (is_strict && has_number)))
            reader->needed = i + 1;
        if (has_number)
            reader->usual = i + 1;
    }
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

/* A postcode or a building's number is no longer that without its leading zero. */
static inline bool is_code(const Column *column, const uint8_t *at, const uint8_t *end)
{
    uint64_t digits = 0;
    return column->channels == 1 && end - at >= SHORTEST_CODE && *at == '0' &&
           take_few_digits(at, end, &digits) == end && strcmp(column->member, "intensity") != 0 &&
           !strstr(column->member, "column_");
}

/* After the number from `at` to `end` was stored as float64. */
static inline void make_exact(const Column *column, int64_t row, const uint8_t *at, const uint8_t *end)
{
    if (column->held != DTYPE_I64)
        return;
    int64_t exact = 0;
    if (parse_integer(at, end, &exact) != end)
        exact = llround(*(const double *)column_at(column, row));
    memcpy(column_at(column, row), &exact, sizeof exact);
}

/* A row of bare numbers, which nearly all are. False, with the text left as it was, for any other. */
static bool read_plain_row(const TextTable *file, Cursor *text, int64_t row)
{
    const uint8_t *at = text->at, *end = text->end;
    const uint8_t delimiter = file->delimiter, point = file->point == delimiter ? '.' : file->point;
    for (const Column *column = file->table.columns, *last = column + file->table.count - 1;; column++) {
        const uint8_t *first = skip_spaces(at, end, delimiter);
        if (!column->data || !(at = parse_number(first, end, point, column_at(column, row))) ||
            is_code(column, first, at))
            return false;
        make_exact(column, row, first, at);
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
    text->at = at + (at < end && *at == '\n');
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

static Status begin_text(Reader *reader, Column *column, const Cursor *cell)
{
    if (cell_kind(cell) == CELL_NUMBER && !is_code(column, cell->at, cell->end))
        return INVALID_AT_LINE(cell,
                               "\"%s\" has another decimal mark than the '%c' before it, or a thousands separator; use "
                               "one mark, and no separators",
                               cursor_excerpt(cell).text, reader->file.point);
    if (column->channels > 1)
        return INVALID_AT_LINE(
            cell, "expected a number for %s, found \"%s\"%s", column->name, cursor_excerpt(cell).text,
            cursor_left(&reader->file.header) ? "" : "; if that column is something else, give the file's `columns`");
    Dictionary *dictionary = &reader->dictionaries[column - reader->file.table.columns];
    TRY(dictionary_new(reader->reading->arena, dictionary));
    Array field;
    TRY(text_field_allocate(dictionary->strings, reader->file.table.rows, &field));
    TRY(buffer_defer(reader->reading->arena, field.buffer));
    column->strings = dictionary->strings;
    column->data = array_data(&field);
    column->stride = sizeof(int32_t);
    reader->has_text = true;
    reader->must_read_again |= reader->rows > 0;
    return object_put(reader->object, column->member, &field);
}

static Status store_text(Reader *reader, const Column *column, const Cursor *cell)
{
    int32_t *index = column_at(column, reader->rows);
    *index = -1;
    if (!cursor_left(cell))
        return STATUS_OK;
    const uint8_t *end = reader->file.text.end;
    if (reader->file.row.line.end == end && memrchr(cell->at, '"', (size_t)(end - cell->at)) == cell->at)
        return INVALID_AT_LINE(cell, "the file is cut off: its last cell has no closing quote");
    reader->scratch->size = 0;
    char *text = writer_extend(reader->scratch, cursor_left(cell));
    TRY(reader->scratch->status);
    size_t length = cell_text(cell, text, cursor_left(cell));
    return dictionary_index(&reader->dictionaries[column - reader->file.table.columns], text, length, index);
}

static Status store_cells(Reader *reader)
{
    TextTable *file = &reader->file;
    const Row *row = &file->row;
    int last = file->table.count - 1;
    bool runs_on = row->filled > file->table.count, ends_file = row->line.end == file->text.end;
    if (row->count < (ends_file && reader->usual > reader->needed ? reader->usual : reader->needed))
        return refuse_width(file);
    for (int i = 0; i <= last; i++) {
        Column *column = &file->table.columns[i];
        Cursor cell = i < row->count ? row->cells[i] : (Cursor){row->line.start, row->line.end, row->line.end};
        if (!column->data)
            continue;
        bool is_text = column->strings || is_code(column, cell.at, cell.end);
        CellKind kind = is_text ? CELL_TEXT : cell_value(&cell, file->point, column_at(column, reader->rows));
        if (kind == CELL_TEXT && !column->strings)
            TRY(begin_text(reader, column, &cell));
        if (i == last && runs_on && kind == CELL_TEXT) /* a remark with the delimiter in it */
            cell.end = row->cells[row->filled - 1].end;
        if (kind == CELL_TEXT)
            TRY(store_text(reader, column, &cell));
        else if (kind == CELL_NUMBER)
            make_exact(column, reader->rows, cell.at, cell.end);
        else if (cell.end == file->text.end && column->channels > 1)
            return INVALID_AT_LINE(&cell, "the file is cut off: %s is missing", column->name);
        else if (column->member == reader->object->members[0].name)
            reader->has_gaps = true;
    }
    const Column *end = &file->table.columns[last];
    if (runs_on && !(file->delimiter == BLANKS ? end->strings || !end->data
                                               : end->strings && cell_kind(&row->cells[last]) == CELL_TEXT &&
                                                     cell_kind(&row->cells[last + 1]) == CELL_TEXT))
        return refuse_width(file);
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

static Status read_plain_rows(void *file, int slot, Cursor *text, int64_t first, int64_t end)
{
    for (int64_t row = first; row < end; row++)
        if (!read_plain_row(file, text, row))
            return STATUS_CANCELED;
    return STATUS_OK;
}

static Status read_rows(Reader *reader)
{
    TextTable *file = &reader->file;
    reader->rows = 0;
    reader->promised_until = file->promised;
    Stretches stretches = {ITEMS_ARE_LINES, .read = read_plain_rows, .context = file, .end = file->table.rows};
    while (cursor_left(&file->text) && interruption_check() == STATUS_OK) {
        stretches.next = reader->rows;
        if (!reader->has_text)
            TRY(stretches_read(&stretches, &file->text));
        reader->rows = stretches.next;
        if (!reader->has_text && read_plain_row(file, &file->text, reader->rows))
            reader->rows++;
        else
            TRY(read_other_row(reader));
    }
    TRY(interruption_check());
    return check_promise(reader);
}

/* Such as nanoseconds and 64-bit ids, which float64 would round. */
static bool holds_long_integers(const Column *column, int64_t rows)
{
    bool is_long = false;
    for (int64_t row = 0; row < rows; row++) {
        double size = fabs(*(const double *)column_at(column, row));
        if (!(size < 0x1p63) || size != (double)(int64_t)size)
            return false;
        is_long |= size >= 0x1p53;
    }
    return is_long;
}

static Status find_long_integers(Reader *reader)
{
    for (Column *column = reader->file.table.columns; column < table_end(&reader->file.table); column++)
        if (column->channels == 1 && !column->strings && holds_long_integers(column, reader->rows)) {
            Array integers = *object_find(reader->object, column->member);
            column->held = integers.dtype = DTYPE_I64;
            TRY(object_put(reader->object, column->member, &integers));
            reader->must_read_again = true;
        }
    return STATUS_OK;
}

Status text_table_read(Reading *reading, Object *object)
{
    Reader reader = {.reading = reading, .object = object};
    TextTable *file = &reader.file;
    const Buffer *sent = reading->content;
    TRY(cursor_refuse_holes(cursor_over(sent)));
    TRY(recode_windows_1252(reading->arena, &reading->content));
    if (reading->content != sent)
        warn(reading->warnings, "%s is not UTF-8, so it was read as Windows-1252.", reading->name);
    TRY(text_table_find_layout(reading, file));
    TRY(ARENA_NEW(reading->arena, (size_t)file->table.count, &reader.dictionaries));
    TRY(writer_new(reading->arena, &reader.scratch));
    count_needed(&reader);
    TRY(table_allocate(&file->table, ROWS_ARE_POINTS, most_rows(&reader), object));
    const TextTable at_top = *file;
    TRY(read_rows(&reader));
    TRY(find_long_integers(&reader));
    if (reader.must_read_again) {
        *file = at_top;
        TRY(read_rows(&reader));
    }
    if (reader.has_gaps)
        warn(reading->warnings, "%s: some points lack a coordinate, and are NaN.", reading->name);
    TRY(keep_rows(object, reader.rows));
    TRY(text_table_apply_units(&file->table, object));
    return colors_settle_type(object, "colors");
}
