#include "common/prefetch.h"
#include "protocol/formats/geometry/laz.h"
#include "protocol/formats/geometry/strided.h"

#include <math.h>
#include <stdio.h>

enum { PACKED_OFFSET = 14 };
enum { EXTRA_HAS_NO_DATA = 1, EXTRA_HAS_SCALE = 8, EXTRA_HAS_OFFSET = 16 };

/* How a column's values come from a record, where a plain copy will not do. */
typedef struct {
    LasDimension stored;
    double origin, no_data;
    Column column; /* taken out of the table, once that is allocated */
    int position;  /* in the table; -1 for a flag that no point has had yet */
} Decoded;

typedef struct {
    LasFile file;
    LasLayout layout;
    Table table;
    Writer *decoded;
    Object *object;
    double (*points)[3];
    uint16_t packed[STRIDED_BLOCK]; /* the two bytes of each point of a block that hold every bit field */
} Reader;

static Status add_column(Reader *reader, const char *name, Dtype dtype, Decoded decoded)
{
    Table *table = &reader->table;
    decoded.position = decoded.stored.is_flag ? -1 : table->count;
    if (!decoded.stored.is_flag) {
        TRY(table_add_named(table, name, dtype));
        table->columns[decoded.position].offset = (size_t)decoded.stored.offset;
    }
    if (decoded.stored.bits || decoded.stored.unit != 0)
        writer_bytes(reader->decoded, &decoded, sizeof decoded);
    return reader->decoded->status;
}

static Status add_standard_columns(Reader *reader)
{
    for (int axis = 0; axis < 3; axis++)
        TRY(table_add_named(&reader->table, NAMES("x", "y", "z")[axis], DTYPE_F64));
    for (int i = 0; i < reader->layout.count; i++) {
        LasDimension dimension = reader->layout.dimensions[i];
        TRY(add_column(reader, dimension.name, dimension.unit != 0 ? DTYPE_F32 : dimension.dtype,
                       (Decoded){dimension, 0, NAN}));
    }
    return STATUS_OK;
}

/* The name that an extra takes: its own, or that of the standard dimension that it stands in for. */
static const char *claim_name(Reader *reader, const char *name)
{
    size_t prefix = strlen(LAS_EXACT_PREFIX);
    for (int i = 0; strncmp(name, LAS_EXACT_PREFIX, prefix) == 0 && i < reader->layout.count; i++)
        if (strcmp(name + prefix, reader->layout.dimensions[i].name) == 0) {
            for (Column *column = reader->table.columns; column < table_end(&reader->table); column++)
                column->dtype = strcmp(column->name, name + prefix) == 0 ? DTYPE_NONE : column->dtype;
            return name + prefix;
        }
    return name;
}

static Status add_extra(Reader *reader, const LasExtra *extra, int channel, int offset)
{
    Dtype dtype = las_extra_types[(extra->type - 1) % LAS_EXTRA_TYPES];
    Decoded decoded = {{.dtype = dtype, .offset = offset}, 0, NAN};
    bool is_scaled = extra->options & (EXTRA_HAS_SCALE | EXTRA_HAS_OFFSET);
    if (is_scaled || (dtype_is_float(dtype) && extra->options & EXTRA_HAS_NO_DATA)) {
        Cursor no_data = {NULL, extra->no_data[channel], extra->no_data[channel] + 8};
        decoded.stored.unit =
            extra->options & EXTRA_HAS_SCALE && extra->scale[channel] != 0 ? extra->scale[channel] : 1;
        decoded.origin = extra->options & EXTRA_HAS_OFFSET ? extra->offset[channel] : 0;
        if (extra->options & EXTRA_HAS_NO_DATA)
            decoded.no_data = cursor_value(&no_data, dtype_is_float(dtype) ? DTYPE_F64 : DTYPE_I64);
    }
    char name[sizeof extra->name + 16];
    int length = snprintf(name, sizeof name, "%.*s", (int)sizeof extra->name, extra->name);
    if (extra->type > LAS_EXTRA_TYPES)
        snprintf(name + length, sizeof name - (size_t)length, "[%d]", channel);
    return add_column(reader, claim_name(reader, name), is_scaled ? DTYPE_F64 : dtype, decoded);
}

/* Type 0 is bytes with no meaning; 11 to 30 are pairs and triples. */
static Status add_extra_columns(Reading *reading, Reader *reader)
{
    Cursor extras = reader->file.extras;
    for (int offset = reader->layout.size; cursor_left(&extras) >= sizeof(LasExtra);) {
        LasExtra extra = CURSOR_GET(&extras, LasExtra);
        int channels = (extra.type + LAS_EXTRA_TYPES - 1) / LAS_EXTRA_TYPES;
        int size =
            extra.type ? channels * dtype_size(las_extra_types[(extra.type - 1) % LAS_EXTRA_TYPES]) : extra.options;
        if (channels > 3 || offset + size > reader->file.header.point_size) {
            warn(reading->warnings, "%s describes extra bytes that its points do not have, from \"%.32s\" on.",
                 reading->name, extra.name);
            break;
        }
        for (int channel = 0; channel < channels; channel++)
            TRY(add_extra(reader, &extra, channel, offset + channel * size / channels));
        offset += size;
    }
    return STATUS_OK;
}

static Decoded *decoded_end(const Reader *reader)
{
    return (Decoded *)(reader->decoded->data + reader->decoded->size);
}

static Status allocate(Reading *reading, Reader *reader)
{
    TRY(writer_new(reading->arena, &reader->decoded));
    TRY(add_standard_columns(reader));
    TRY(add_extra_columns(reading, reader));
    reader->table.record_size = reader->file.header.point_size;
    TRY(table_allocate(&reader->table, ROWS_ARE_POINTS, (int64_t)reader->file.header.count, reader->object));
    reader->points = column_at(reader->table.columns, 0);
    for (int axis = 0; axis < 3; axis++)
        reader->table.columns[axis].data = NULL;
    for (Decoded *decoded = (Decoded *)reader->decoded->data; decoded < decoded_end(reader); decoded++)
        if (decoded->position >= 0) {
            decoded->column = reader->table.columns[decoded->position];
            reader->table.columns[decoded->position].data = NULL;
        }
    return STATUS_OK;
}

/* Reads the positions, and sets the packed bytes aside. Returns the bits that are set in any of those. */
static uint16_t decode_positions(Reader *reader, const uint8_t *from, int64_t first, int64_t count)
{
    const LasHeader header = reader->file.header;
    double(*points)[3] = reader->points + first;
    uint16_t seen = 0;
    for (int64_t i = 0; i < count; i++, from += header.point_size) {
        prefetch_ahead(from, 1);
        prefetch_ahead(points[i], 1);
#pragma GCC unroll 3
        for (int axis = 0; axis < 3; axis++)
            points[i][axis] = LOAD_UNALIGNED(int32_t, from + 4 * axis) * header.scale[axis] + header.offset[axis];
        seen |= reader->packed[i] = LOAD_UNALIGNED(uint16_t, from + PACKED_OFFSET);
    }
    return seen;
}

static uint8_t bit_field(const LasDimension *stored, uint16_t packed)
{
    return (uint8_t)(packed >> ((8 * (stored->offset - PACKED_OFFSET) + stored->shift) & 15) &
                     ((1 << stored->bits) - 1));
}

static void decode_bits(const Reader *reader, const Decoded *decoded, int64_t first, int64_t count)
{
    uint8_t values[STRIDED_BLOCK]; /* a fixed count vectorises */
    for (int i = 0; i < STRIDED_BLOCK; i++)
        values[i] = bit_field(&decoded->stored, reader->packed[i]);
    memcpy(column_at(&decoded->column, first), values, (size_t)count);
}

static void decode_scaled(const Decoded *decoded, const uint8_t *from, size_t stride, int64_t first, int64_t count)
{
    const Column column = decoded->column;
    const double unit = decoded->stored.unit, origin = decoded->origin, no_data = decoded->no_data;
    const Dtype dtype = decoded->stored.dtype;
    if (column.held == DTYPE_F32 && !dtype_is_float(dtype)) { /* scan angles */
        for (int64_t i = 0; i < count; i++, from += stride)
            *(float *)column_at(&column, first + i) =
                (float)((dtype == DTYPE_I8 ? (int8_t)*from : LOAD_UNALIGNED(int16_t, from)) * unit);
        return;
    }
    for (int64_t i = 0; i < count; i++, from += stride) {
        double stored = cursor_value(&(Cursor){from, from, from + 8}, dtype);
        column_set(&column, first + i, stored == no_data ? NAN : stored * unit + origin);
    }
}

static Status add_flag_if_set(Reader *reader, Decoded *flag, uint16_t seen)
{
    const LasDimension *stored = &flag->stored;
    if (!bit_field(stored, seen) || object_find(reader->object, stored->name))
        return STATUS_OK;
    flag->column.stride = 1;
    TRY(object_add(reader->object, stored->name, ARRAY_OF(DTYPE_U8, reader->table.rows), &flag->column.data));
    memset(flag->column.data, 0, (size_t)reader->table.rows);
    return STATUS_OK;
}

static Status decode_block(Reader *reader, Cursor *records, int64_t first, int64_t count)
{
    uint16_t seen = decode_positions(reader, records->at, first, count);
    for (Decoded *decoded = (Decoded *)reader->decoded->data; decoded < decoded_end(reader); decoded++) {
        if (decoded->stored.is_flag && !decoded->column.data)
            TRY(add_flag_if_set(reader, decoded, seen));
        if (decoded->column.data && decoded->stored.bits)
            decode_bits(reader, decoded, first, count);
        else if (decoded->column.data)
            decode_scaled(decoded, records->at + decoded->stored.offset, reader->table.record_size, first, count);
    }
    table_unpack(&reader->table, records, first, count);
    return STATUS_OK;
}

static Status remember_header(const LasHeader *header, Object *object)
{
    return object_set_meta(object, "las",
                           json_pack("{s[fff]s[fff]sb}", "scale", header->scale[0], header->scale[1], header->scale[2],
                                     "offset", header->offset[0], header->offset[1], header->offset[2],
                                     "standard_gps_time", header->global_encoding & LAS_STANDARD_GPS_TIME));
}

Status las_read(Reading *reading, Object *object)
{
    Reader reader = {.table.arena = reading->arena, .object = object};
    LasFile *file = &reader.file;
    TRY(las_open(reading, file));
    reader.layout = las_layout(file->header.point_format);
    Laz *laz = NULL;
    Cursor records = file->points;
    TRY(file->compressed ? laz_open(reading, file, &laz)
                         : cursor_require(&records, file->header.count, file->header.point_size, "points"));
    TRY(allocate(reading, &reader));
    for (int64_t first = 0; first < reader.table.rows; first += STRIDED_BLOCK) {
        int64_t count = reader.table.rows - first < STRIDED_BLOCK ? reader.table.rows - first : STRIDED_BLOCK;
        if (laz)
            TRY(laz_next(laz, count, &records));
        TRY(decode_block(&reader, &records, first, count));
    }
    if (!laz && cursor_left(&records) >= file->header.point_size && file->header.point_format < 4)
        warn(reading->warnings, "%s has %zu bytes after the points that its header counts; they were ignored.",
             reading->name, cursor_left(&records));
    TRY(remember_header(&file->header, object));
    return las_read_crs(reading, file, object);
}
