#include "protocol/formats/geometry/laz.h"
#include "protocol/formats/geometry/strided.h"
#include "protocol/formats/input.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { PACKED_OFFSET = 14 };

/* How a column's values come from a record, where a plain copy will not do. */
typedef struct {
    LasDimension stored;
    double origin, no_data;
    Column column; /* taken out of the table, once that is allocated */
    int position;  /* in the table; -1 for a flag */
} Decoded;

typedef struct {
    LasFile file;
    LasLayout layout;
    Table table;
    Writer *decoded;
    Object *object;
    double (*points)[3];
    uint16_t *packed; /* the two bytes of each point that hold every bit field */
    uint16_t seen;    /* the bits that are set in any of those */
    json_t *no_data;  /* the value that stood for none, by the name of the extra */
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
    bool is_scaled = extra->options & (LAS_EXTRA_HAS_SCALE | LAS_EXTRA_HAS_OFFSET);
    bool has_no_data = extra->options & LAS_EXTRA_HAS_NO_DATA;
    if (is_scaled || has_no_data) {
        decoded.stored.unit =
            extra->options & LAS_EXTRA_HAS_SCALE && extra->scale[channel] != 0 ? extra->scale[channel] : 1;
        decoded.origin = extra->options & LAS_EXTRA_HAS_OFFSET ? extra->offset[channel] : 0;
    }
    char name[sizeof extra->name + 16];
    int length = snprintf(name, sizeof name, "%.*s", (int)sizeof extra->name, extra->name);
    if (extra->type > LAS_EXTRA_TYPES)
        snprintf(name + length, sizeof name - (size_t)length, "[%d]", channel);
    if (has_no_data) {
        Cursor no_data = {NULL, extra->no_data[channel], extra->no_data[channel] + 8};
        decoded.no_data = cursor_value(&no_data, dtype_is_float(dtype) ? DTYPE_F64 : DTYPE_I64);
        decoded.no_data = dtype == DTYPE_F32 ? (float)decoded.no_data : decoded.no_data;
        json_object_set_new(reader->no_data, name, json_real(decoded.no_data * decoded.stored.unit + decoded.origin));
    }
    Dtype with_nan = dtype == DTYPE_F32 || dtype_size(dtype) <= 2 ? DTYPE_F32 : DTYPE_F64;
    return add_column(reader, claim_name(reader, name),
                      is_scaled     ? DTYPE_F64
                      : has_no_data ? with_nan
                                    : dtype,
                      decoded);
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
    TRY(ARENA_NEW(reading->arena, (size_t)reader->table.rows, &reader->packed));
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
    uint16_t seen = 0, *packed = reader->packed + first;
    for (int64_t i = 0; i < count; i++, from += header.point_size) {
#pragma GCC unroll 3
        for (int axis = 0; axis < 3; axis++)
            points[i][axis] = LOAD_UNALIGNED(int32_t, from + 4 * axis) * header.scale[axis] + header.offset[axis];
        seen |= packed[i] = LOAD_UNALIGNED(uint16_t, from + PACKED_OFFSET);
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
    const LasDimension stored = decoded->stored;
    const uint16_t *restrict packed = reader->packed + first;
    uint8_t *restrict values = column_at(&decoded->column, first);
    for (int64_t i = 0; i < count; i++)
        values[i] = bit_field(&stored, packed[i]);
}

static void decode_scaled(const Decoded *decoded, const uint8_t *from, size_t stride, int64_t first, int64_t count)
{
    const Column column = decoded->column;
    const double unit = decoded->stored.unit, origin = decoded->origin, no_data = decoded->no_data;
    const Dtype dtype = decoded->stored.dtype;
    if (decoded->stored.name) { /* of the standard dimensions, only scan angles are scaled */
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

static void decode_records(void *context, const uint8_t *from, int64_t first, int64_t total)
{
    Reader *reader = context;
    Cursor records = {from, from, from + (size_t)total * reader->table.record_size};
    uint16_t seen = 0;
    for (int64_t end = first + total; first < end; first += STRIDED_BLOCK) {
        int64_t count = end - first < STRIDED_BLOCK ? end - first : STRIDED_BLOCK;
        seen |= decode_positions(reader, records.at, first, count);
        for (Decoded *decoded = (Decoded *)reader->decoded->data; decoded < decoded_end(reader); decoded++)
            if (decoded->column.data && decoded->stored.bits)
                decode_bits(reader, decoded, first, count);
            else if (decoded->column.data)
                decode_scaled(decoded, records.at + decoded->stored.offset, reader->table.record_size, first, count);
        table_take(&reader->table, cursor_take(&records, (size_t)count * reader->table.record_size), first, count);
    }
    __atomic_fetch_or(&reader->seen, seen, __ATOMIC_RELAXED);
}

static Status withhold(Reader *reader, const uint8_t *withheld)
{
    int64_t count = 0;
    for (int64_t i = 0; i < reader->table.rows; i++)
        count += withheld[i];
    double(*kept)[3];
    TRY(object_add(reader->object, LAS_WITHHELD_POINTS, ARRAY_OF(DTYPE_F64, count, 3), &kept));
    const double *first = NULL;
    for (int64_t i = 0; i < reader->table.rows; i++)
        if (withheld[i]) {
            memcpy(kept++, reader->points[i], sizeof *kept);
            memcpy(reader->points[i], (double[]){NAN, NAN, NAN}, sizeof *kept);
        } else if (!first) {
            first = reader->points[i];
        }
    if (first)
        json_object_set_new(object_meta(reader->object, "las"), "first_point",
                            json_pack("[fff]", first[0], first[1], first[2]));
    return STATUS_OK;
}

/* A flag is a field only if some point has it set. */
static Status add_flags(Reader *reader)
{
    for (Decoded *flag = (Decoded *)reader->decoded->data; flag < decoded_end(reader); flag++) {
        const LasDimension *stored = &flag->stored;
        if (!stored->is_flag || !bit_field(stored, reader->seen) || object_find(reader->object, stored->name))
            continue;
        flag->column.stride = 1;
        TRY(object_add(reader->object, stored->name, ARRAY_OF(DTYPE_U8, reader->table.rows), &flag->column.data));
        decode_bits(reader, flag, 0, reader->table.rows);
        if (strcmp(stored->name, "withheld") == 0)
            TRY(withhold(reader, flag->column.data));
    }
    return STATUS_OK;
}

static Status remember_header(Reader *reader)
{
    const LasHeader *header = &reader->file.header;
    TRY(object_set_meta(reader->object, "las",
                        json_pack("{s[fff]s[fff]sbs{}}", "scale", header->scale[0], header->scale[1], header->scale[2],
                                  "offset", header->offset[0], header->offset[1], header->offset[2],
                                  "standard_gps_time", header->global_encoding & LAS_STANDARD_GPS_TIME, "no_data")));
    reader->no_data = json_object_get(object_meta(reader->object, "las"), "no_data");
    return STATUS_OK;
}

/* A writer that was stopped, or that streams, leaves a count of 0 before its points. Zeros after them are padding. */
static Status count_points(Reading *reading, LasFile *file)
{
    LasHeader *header = &file->header;
    if (reading->partly_read)
        return STATUS_OK;
    TRY(cursor_require(&file->points, header->count, header->point_size, "points"));
    size_t spare = cursor_left(&file->points) - header->count * header->point_size;
    if (spare < header->point_size || header->global_encoding & LAS_HAS_WAVEFORMS)
        return STATUS_OK;
    if (spare % header->point_size != 0)
        warn(reading->warnings, "%s has %zu bytes after its points, which are no points.", reading->name, spare);
    else if (header->count == 0)
        header->count = spare / header->point_size;
    else if (file->points.end[-(ptrdiff_t)spare] ||
             memcmp(file->points.end - spare, file->points.end - spare + 1, spare - 1) != 0)
        return INVALID("its header counts %" PRIu64 " points, but it holds %zu more; mend the count, as with "
                       "`lasinfo -repair`",
                       header->count, spare / header->point_size);
    return STATUS_OK;
}

size_t las_size_with_points(const Reading *start)
{
    LasFile file;
    if (las_open(start, &file) != STATUS_OK || file.compressed || file.header.extended_count > 0)
        return 0;
    return input_size_with(&file.points, file.header.count, file.header.point_size);
}

Status las_read(Reading *reading, Object *object)
{
    Reader reader = {.table.arena = reading->arena, .object = object};
    LasFile *file = &reader.file;
    TRY(las_open(reading, file));
    reader.layout = las_layout(file->header.point_format);
    Laz *laz = NULL;
    TRY(file->compressed ? laz_open(reading->arena, file, &laz) : count_points(reading, file));
    TRY(remember_header(&reader));
    TRY(allocate(reading, &reader));
    TRY(laz ? laz_decode(laz, decode_records, &reader)
            : input_records(reading, &file->points, reader.table.rows, reader.table.record_size, decode_records,
                            &reader));
    TRY(add_flags(&reader));
    if (json_object_size(reader.no_data) == 0)
        json_object_del(object_meta(object, "las"), "no_data");
    return las_read_crs(reading, file, object);
}
