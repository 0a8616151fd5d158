/* One array in NumPy's format (numpy.lib.format, versions 1 to 3). */
#include "protocol/formats/cursor.h"
#include "protocol/formats/format.h"
#include "protocol/formats/geometry/table.h"
#include "protocol/formats/output.h"
#include "protocol/formats/values.h"
#include "protocol/object_check.h"

#define MAGIC "\x93NUMPY"
enum { PREAMBLE_BYTES = 10, ALIGNMENT = 64 };

static const char *const codes[DTYPE_LIMIT] = {
    [DTYPE_BOOL] = "b1", [DTYPE_U8] = "u1",  [DTYPE_I8] = "i1",  [DTYPE_U16] = "u2", [DTYPE_I16] = "i2",
    [DTYPE_U32] = "u4",  [DTYPE_I32] = "i4", [DTYPE_I64] = "i8", [DTYPE_F32] = "f4", [DTYPE_F64] = "f8",
};

typedef struct {
    Array layout;
    bool big_endian, fortran_order;
    bool is_half, is_u64; /* types that objects lack, read as the u16 and i64 of the same bits at first */
} Header;

/* The header is a Python dict, with three known keys. */
static Status find_value(const Cursor *dict, const char *key, Cursor *value)
{
    *value = *dict;
    const uint8_t *found = memmem(dict->at, cursor_left(dict), key, strlen(key));
    const uint8_t *colon = found ? memchr(found, ':', (size_t)(dict->end - found)) : NULL;
    if (!colon)
        return INVALID_AT_BYTE(dict, "the header has no %s", key);
    value->at = colon + 1;
    cursor_skip_blanks(value);
    return STATUS_OK;
}

static Status parse_type(Cursor value, Header *header)
{
    if (!cursor_skip(&value, "'") && !cursor_skip(&value, "\""))
        return INVALID("it is a structured array; save a plain one, such as numpy.column_stack of its fields");
    Cursor shown = value;
    header->big_endian = CURSOR_GET(&value, char) == '>';
    header->is_half = cursor_skip(&value, "f2");
    header->is_u64 = cursor_skip(&value, "u8");
    Dtype *dtype = &header->layout.dtype;
    *dtype = header->is_half ? DTYPE_U16 : header->is_u64 ? DTYPE_I64 : DTYPE_NONE;
    for (Dtype candidate = DTYPE_BOOL; *dtype == DTYPE_NONE && candidate < DTYPE_LIMIT; candidate++)
        *dtype = cursor_skip(&value, codes[candidate]) ? candidate : DTYPE_NONE;
    if (*dtype != DTYPE_NONE && (cursor_skip(&value, "'") || cursor_skip(&value, "\"")))
        return STATUS_OK;
    for (shown.end = shown.at; shown.end < value.end && *shown.end != '\'' && *shown.end != '"';)
        shown.end++;
    return INVALID("its type is %s, but only booleans, integers and floats of up to 64 bits can be read: no complex "
                   "numbers, text or pickled objects",
                   cursor_excerpt(&shown).text);
}

static Status parse_shape(Cursor value, Array *layout)
{
    bool opened = cursor_skip(&value, "(");
    while (opened && cursor_skip_blanks(&value) && *value.at != ')') {
        if (layout->rank == ARRAY_MAX_RANK)
            return INVALID("it has more than %d axes", ARRAY_MAX_RANK);
        int64_t *extent = &layout->shape[layout->rank++];
        if (cursor_starts_with(value, "-") || !cursor_take_integer(&value, extent))
            break;
        cursor_skip(&value, "L"); /* Python 2's long integers */
        cursor_skip(&value, ",");
    }
    return opened && cursor_skip(&value, ")") ? STATUS_OK
                                              : INVALID_AT_BYTE(&value, "the shape is not a tuple of sizes");
}

static Status parse_header(Cursor *cursor, Header *header)
{
    if (!cursor_skip(cursor, MAGIC))
        return INVALID_AT_BYTE(cursor, "this is not an NPY file, as numpy.save writes it");
    int major = CURSOR_GET(cursor, uint16_t) & 0xff;
    size_t length = major == 1 ? CURSOR_GET(cursor, uint16_t) : CURSOR_GET(cursor, uint32_t);
    Cursor dict = *cursor, value;
    cursor_take(cursor, length);
    TRY(cursor_check(cursor, "its header"));
    dict.end = cursor->at;
    TRY(find_value(&dict, "descr", &value));
    TRY(parse_type(value, header));
    TRY(find_value(&dict, "fortran_order", &value));
    header->fortran_order = cursor_skip(&value, "True");
    TRY(find_value(&dict, "shape", &value));
    return parse_shape(value, &header->layout);
}

static Status refuse_overflow(const Array *unsigned_values)
{
    for (int64_t i = 0, count = array_count(unsigned_values); i < count; i++)
        if (array_get(unsigned_values, i) < 0)
            return INVALID("entry %s is too large for i64", array_position_text(unsigned_values, i).text);
    return STATUS_OK;
}

/* Makes a cloud of a 2D array whose columns the request names. */
static Status split_columns(Reading *reading, Object *object)
{
    Array rows = array_share(values_of(object));
    TRY(buffer_defer(reading->arena, rows.buffer));
    Table table = {.arena = reading->arena};
    TRY(table_add_listed(&table, reading->columns, rows.dtype));
    if (rows.rank != 2 || rows.shape[1] != table.count)
        return INVALID_FIELD("columns", "has %d names, for an array of the shape %s", table.count,
                             array_shape_text(&rows).text);
    reading->columns = NULL;
    object_remove(object, "values");
    TRY(table_allocate(&table, ROWS_ARE_POINTS, rows.shape[0], object));
    Cursor records = cursor_over(rows.buffer);
    table_unpack(&table, &records, 0, table.rows);
    return STATUS_OK;
}

static Status read_npy(Reading *reading, Object *object)
{
    Cursor cursor = cursor_over(reading->content);
    Header header = {0};
    TRY(parse_header(&cursor, &header));
    Array stored = header.layout;
    int order[ARRAY_MAX_RANK] = {0};
    for (int axis = 0; axis < stored.rank; axis++) { /* in Fortran's order the first axis varies fastest */
        order[axis] = header.fortran_order ? stored.rank - 1 - axis : axis;
        stored.shape[axis] = header.layout.shape[order[axis]];
    }
    cursor.big_endian = header.big_endian;
    TRY(values_load(reading->content, &cursor, stored, object));
    TRY(values_transpose(object, order));
    TRY(header.is_half ? values_from_half(object) : header.is_u64 ? refuse_overflow(values_of(object)) : STATUS_OK);
    reading->lacks_spacing = true;
    return reading->columns ? split_columns(reading, object) : STATUS_OK;
}

/* The only field, or else the only array. */
static Status choose_array(const Object *object, const Array **array)
{
    const char *names[OBJECT_MAX_MEMBERS + 1];
    int arrays = 0, fields = 0;
    for (int i = 0; i < object->member_count; i++) {
        const Member *member = &object->members[i];
        if (strncmp(member->name, META_ARRAYS, strlen(META_ARRAYS)) == 0)
            continue;
        names[arrays++] = member->name;
        bool is_field = object_is_field(object, member->name);
        if (is_field || fields == 0)
            *array = &member->array;
        fields += is_field;
    }
    names[arrays] = NULL;
    if (arrays == 0)
        return INVALID("npy holds one array, and this %s has none", kind_name(object->kind));
    if (fields != 1 && arrays != 1)
        return INVALID("npy holds one array; choose safetensors, or `get` with `outputs` set to one of %s",
                       names_text(names).text);
    return STATUS_OK;
}

static Status write_npy(Writing *writing, const Object *object)
{
    const Array *array = NULL;
    TRY(choose_array(object, &array));
    Writer *out = writing->out;
    writer_bytes(out, MAGIC "\1\0\0\0", PREAMBLE_BYTES);
    writer_printf(out, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                  dtype_size(array->dtype) == 1 ? '|' : '<', codes[array->dtype]);
    for (int axis = 0; axis < array->rank; axis++)
        writer_printf(out, "%lld,", (long long)array->shape[axis]);
    writer_text(out, "), }");
    writer_printf(out, "%*s", (int)(ALIGNMENT - out->size % ALIGNMENT), "\n");
    TRY(out->status);
    memcpy(out->data + PREAMBLE_BYTES - 2, &(uint16_t){(uint16_t)(out->size - PREAMBLE_BYTES)}, 2);
    return output_array(writing, array);
}

const Format npy_format = {
    .names = NAMES("npy"),
    .extensions = NAMES("npy"),
    .media_type = "application/x-npy",
    .writes = ALL_KINDS,
    .holds_one_array = true,
    .writes_from_front = true,
    .read = read_npy,
    .write = write_npy,
};
