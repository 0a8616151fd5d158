/* The Point Cloud Library's format: ascii, binary and binary_compressed. */
#include "protocol/formats/geometry/table.h"
#include "protocol/formats/stretches.h"

#include <inttypes.h>
#include <liblzf/lzf.h>
#include <math.h>
#include <stdio.h>

/* LZF's longest match takes 3 bytes and gives 264. */
enum { LZF_MOST_GROWTH = 88 };

typedef struct {
    int first_column, column_count;
    size_t offset, size;
    bool is_packed_color; /* blue, green, red and alpha in the bytes of one number */
} Field;

typedef struct {
    Cursor text;
    Cursor names, sizes, types, counts, encoding; /* the rest of each header line */
    int64_t width, height, points;
    Table table;
    Field *fields;
    int field_count;
} Pcd;

static Status read_header(Pcd *pcd)
{
    Cursor line, word;
    while (cursor_line(&pcd->text, &line)) {
        cursor_word(&line, &word);
        if (cursor_is(&word, "FIELDS") || cursor_is(&word, "COLUMNS"))
            pcd->names = line;
        else if (cursor_is(&word, "SIZE"))
            pcd->sizes = line;
        else if (cursor_is(&word, "TYPE"))
            pcd->types = line;
        else if (cursor_is(&word, "COUNT"))
            pcd->counts = line;
        else if (cursor_is(&word, "WIDTH"))
            TRY(cursor_count(&line, "WIDTH", &pcd->width));
        else if (cursor_is(&word, "HEIGHT"))
            TRY(cursor_count(&line, "HEIGHT", &pcd->height));
        else if (cursor_is(&word, "POINTS"))
            TRY(cursor_count(&line, "POINTS", &pcd->points));
        else if (cursor_is(&word, "DATA") && cursor_word(&line, &pcd->encoding))
            break;
    }
    if (!pcd->encoding.at || !pcd->names.at || (pcd->points < 0 && pcd->width < 0))
        return INVALID_AT_LINE(&pcd->text,
                               "the file is cut off, or is not PCD: its header needs FIELDS, POINTS and DATA");
    pcd->points = pcd->points < 0 ? pcd->width * pcd->height : pcd->points;
    return STATUS_OK;
}

/* Old files leave out SIZE, TYPE and COUNT, and hold single floats. */
static Status read_field_type(Pcd *pcd, Dtype *dtype, int64_t *count)
{
    static const struct {
        const char *letter;
        Dtype dtype;
    } types[] = {{"F", DTYPE_F32}, {"F", DTYPE_F64}, {"U", DTYPE_U8},  {"U", DTYPE_U16}, {"U", DTYPE_U32},
                 {"U", DTYPE_I64}, {"I", DTYPE_I8},  {"I", DTYPE_I16}, {"I", DTYPE_I32}, {"I", DTYPE_I64}};
    int64_t size = 4;
    Cursor letter;
    *count = 1;
    if (pcd->sizes.at)
        TRY(cursor_count(&pcd->sizes, "a SIZE for each field", &size));
    if (pcd->counts.at)
        TRY(cursor_count(&pcd->counts, "a COUNT for each field", count));
    cursor_word(&pcd->types, &letter);
    for (int i = 0; i < COUNT_OF(types); i++) {
        *dtype = types[i].dtype;
        if (dtype_size(*dtype) == size && (!letter.at || cursor_is(&letter, types[i].letter)))
            return STATUS_OK;
    }
    return INVALID_AT_LINE(&pcd->names, "a field has the TYPE \"%s\" and the SIZE %" PRId64 ", which is no number",
                           cursor_excerpt(&letter).text, size);
}

static Status add_columns(Table *table, const Cursor *name, Dtype dtype, int64_t count, Field *field)
{
    static const char *const channels[] = {"blue", "green", "red", "alpha"};
    field->is_packed_color = (cursor_is(name, "rgb") || cursor_is(name, "rgba")) && field->size == 4 && count == 1;
    for (size_t i = 0; field->is_packed_color && i < cursor_left(name); i++)
        TRY(table_add_named(table, channels[i], DTYPE_U8));
    for (int i = 0; !field->is_packed_color && i < count; i++) {
        char text[COLUMN_NAME_LIMIT];
        int length =
            snprintf(text, sizeof text, "%.*s", (int)fmin(cursor_left(name), sizeof text - 16), (const char *)name->at);
        if (count > 1)
            snprintf(text + length, sizeof text - (size_t)length, "[%d]", i);
        TRY(table_add_named(table, text, cursor_is(name, "_") ? DTYPE_NONE : dtype)); /* padding */
    }
    return STATUS_OK;
}

static Status declare_fields(Pcd *pcd)
{
    Table *table = &pcd->table;
    TRY(ARENA_NEW(table->arena, TABLE_MOST_COLUMNS, &pcd->fields));
    for (Cursor name; cursor_word(&pcd->names, &name);) {
        Dtype dtype;
        int64_t count;
        TRY(read_field_type(pcd, &dtype, &count));
        Field field = {table->count, 0, table->record_size, (size_t)(count * dtype_size(dtype))};
        TRY(add_columns(table, &name, dtype, count, &field));
        table->record_size = field.offset + field.size;
        field.column_count = table->count - field.first_column;
        if (field.column_count)
            pcd->fields[pcd->field_count++] = field;
    }
    return STATUS_OK;
}

/* Whatever the TYPE, it may be written as an integer or as the float with those bits. */
static Status parse_packed_color(const Pcd *pcd, Cursor *text, const Field *field, int64_t row)
{
    double number;
    TRY(cursor_number(text, "rgb", &number));
    uint8_t bytes[4];
    if (dtype_holds(DTYPE_U32, number) || dtype_holds(DTYPE_I32, number))
        memcpy(bytes, &(uint32_t){(uint32_t)(int64_t)number}, 4);
    else
        memcpy(bytes, &(float){(float)number}, 4);
    for (int i = 0; i < field->column_count; i++)
        column_set(&pcd->table.columns[field->first_column + i], row, bytes[i]);
    return STATUS_OK;
}

static Status read_row(void *context, Cursor *text, int64_t row)
{
    const Pcd *pcd = context;
    for (const Field *field = pcd->fields; field < pcd->fields + pcd->field_count; field++) {
        if (field->is_packed_color)
            TRY(parse_packed_color(pcd, text, field, row));
        for (int i = 0; !field->is_packed_color && i < field->column_count; i++)
            TRY(column_parse(&pcd->table.columns[field->first_column + i], row, text));
    }
    return table_require_row_end(text);
}

static Status read_ascii(Pcd *pcd, Object *object)
{
    TRY(cursor_require(&pcd->text, (uint64_t)pcd->points, (size_t)pcd->table.count / 2 + 1, "points"));
    TRY(table_allocate(&pcd->table, ROWS_ARE_POINTS, pcd->points, object));
    TRY(stretches_read_items(&pcd->text, ITEMS_ARE_LINES, pcd->points, read_row, pcd));
    if (cursor_skip_blanks(&pcd->text))
        return INVALID_AT_LINE(&pcd->text, "there are more points than the %" PRId64 " that the header declares",
                               pcd->points);
    return STATUS_OK;
}

static Status read_binary(Pcd *pcd, Object *object)
{
    TRY(cursor_require(&pcd->text, (uint64_t)pcd->points, pcd->table.record_size, "points"));
    TRY(table_allocate(&pcd->table, ROWS_ARE_POINTS, pcd->points, object));
    table_unpack(&pcd->table, &pcd->text, 0, pcd->points);
    return STATUS_OK;
}

/* Unpacked, it holds every point's first field, then every point's second, and so on. */
static Status read_compressed(Pcd *pcd, Object *object)
{
    uint32_t packed = CURSOR_GET(&pcd->text, uint32_t), size = CURSOR_GET(&pcd->text, uint32_t);
    TRY(cursor_require(&pcd->text, packed, 1, "bytes of compressed points"));
    if (size != size_product((size_t)pcd->points, pcd->table.record_size) || size / LZF_MOST_GROWTH > packed ||
        (size && !packed))
        return INVALID_AT_BYTE(
            &pcd->text, "the sizes of the compressed data do not fit the header's %" PRId64 " points", pcd->points);
    uint8_t *plain;
    TRY(ARENA_NEW(pcd->table.arena, size, &plain));
    if (size && lzf_decompress(pcd->text.at, packed, plain, size) != size)
        return INVALID_AT_BYTE(&pcd->text, "the compressed points are damaged");
    TRY(table_allocate(&pcd->table, ROWS_ARE_POINTS, pcd->points, object));
    Cursor values = {plain, plain, plain + size};
    for (const Field *field = pcd->fields; field < pcd->fields + pcd->field_count; field++) {
        Table part = {.columns = pcd->table.columns + field->first_column,
                      .count = field->column_count,
                      .record_size = field->size};
        for (int i = 0; i < part.count; i++)
            part.columns[i].offset -= field->offset;
        table_unpack(&part, &values, 0, pcd->points);
    }
    return STATUS_OK;
}

static Status read_pcd(Reading *reading, Object *object)
{
    Pcd pcd = {.width = -1, .height = 1, .points = -1, .table.arena = reading->arena};
    TRY(cursor_over_text(reading->content, &pcd.text));
    TRY(read_header(&pcd));
    TRY(declare_fields(&pcd));
    if (cursor_is(&pcd.encoding, "ascii"))
        return read_ascii(&pcd, object);
    if (cursor_is(&pcd.encoding, "binary"))
        return read_binary(&pcd, object);
    if (cursor_is(&pcd.encoding, "binary_compressed"))
        return read_compressed(&pcd, object);
    return INVALID_AT_LINE(&pcd.encoding, "DATA is \"%s\", not ascii, binary or binary_compressed",
                           cursor_excerpt(&pcd.encoding).text);
}

const Format pcd_format = {
    .extensions = NAMES("pcd"),
    .read = read_pcd,
};
