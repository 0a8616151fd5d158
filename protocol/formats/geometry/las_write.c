/* LAS 1.4, point format 6, 7 or 8. Fields that are no standard dimension become extra bytes. */
#include "protocol/formats/colors.h"
#include "protocol/formats/crs/wkt.h"
#include "protocol/formats/frame_note.h"
#include "protocol/formats/geometry/laz.h"
#include "protocol/formats/geometry/lost_fields.h"
#include "protocol/formats/geometry/strided.h"
#include "protocol/formats/output.h"
#include "protocol/formats/parallel.h"

#include <float.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>

enum { BYTES_PER_TASK = 512 << 10, MOST_PARTS = 256 };

/* A standard dimension, and the column that fills it. */
typedef struct {
    Column column;
    double factor;
} Source;

typedef struct {
    Writing *writing;
    const Object *object;
    bool compressed;
    Table table;
    LasHeader header;
    LasLayout layout;
    Source sources[LAS_MOST_DIMENSIONS];
    uint64_t by_return[15]; /* for the header, where they are not aligned */
} Las;

static bool has_position(const Las *las, int64_t row)
{
    const Column *axes = las->table.columns;
    return isfinite(column_get(&axes[0], row)) && isfinite(column_get(&axes[1], row)) &&
           isfinite(column_get(&axes[2], row));
}

static bool is_withheld(const Las *las, const Array *flags, int64_t row)
{
    return array_get(flags, row) != 0 && !has_position(las, row);
}

/* The positions that `count` withheld points had, unless the cloud has been moved or cut since it was read. */
static const double *recall_withheld(const Las *las, int64_t count, const double first[3])
{
    const Array *kept = object_find(las->object, LAS_WITHHELD_POINTS);
    const json_t *first_then = json_object_get(object_meta(las->object, "las"), "first_point");
    for (size_t axis = 0; axis < 3; axis++)
        if (first[axis] != json_number_value(json_array_get(first_then, axis)))
            return NULL;
    return kept && kept->dtype == DTYPE_F64 && array_count(kept) == 3 * count ? array_data(kept) : NULL;
}

/* Withheld points keep their index, so each needs a position again. */
static Status restore_withheld(Las *las)
{
    const Array *flags = object_find(las->object, "withheld");
    Column *axes = las->table.columns;
    int64_t rows = las->table.rows, count = 0;
    double first[3] = {0};
    for (int64_t row = rows - 1; flags && array_count(flags) == rows && row >= 0; row--) {
        count += is_withheld(las, flags, row);
        for (int axis = 0; axis < 3 && has_position(las, row); axis++)
            first[axis] = column_get(&axes[axis], row);
    }
    if (count == 0)
        return STATUS_OK;
    const double *kept = recall_withheld(las, count, first);
    if (!kept)
        warn(las->writing->warnings,
             "Where the %lld withheld points are is no longer known, so they lie at the first other point.",
             (long long)count);
    double(*points)[3];
    TRY(ARENA_NEW(las->writing->arena, (size_t)rows, &points));
    for (int64_t row = 0; row < rows; row++)
        for (int axis = 0; axis < 3; axis++)
            points[row][axis] = !is_withheld(las, flags, row) ? column_get(&axes[axis], row)
                                : kept                        ? *kept++
                                                              : first[axis];
    for (int axis = 0; axis < 3; axis++) {
        axes[axis].data = (uint8_t *)points + axis * sizeof(double);
        axes[axis].held = DTYPE_F64;
        axes[axis].stride = sizeof *points;
    }
    return STATUS_OK;
}

/* The passes over all points cut them into parts, for the cores. */
static int64_t part_rows(int64_t rows)
{
    return rows / MOST_PARTS + ROWS_PER_TASK;
}

typedef struct {
    double bounds[3][2]; /* the highest first, as in the header */
    uint64_t count;
} Extent;

typedef struct {
    const Las *las;
    Extent parts[MOST_PARTS];
} Extents;

static void widen(Extent *extent, int axis, double high, double low)
{
    double *bounds = extent->bounds[axis];
    bounds[0] = extent->count && bounds[0] > high ? bounds[0] : high;
    bounds[1] = extent->count && bounds[1] < low ? bounds[1] : low;
}

static void find_extent(void *context, int64_t first, int64_t end)
{
    Extents *extents = context;
    const Table *table = &extents->las->table;
    Extent extent = {0};
    for (int64_t row = first; row < end; row++) {
        if (!has_position(extents->las, row))
            continue;
        for (int axis = 0; axis < 3; axis++)
            widen(&extent, axis, column_get(&table->columns[axis], row), column_get(&table->columns[axis], row));
        extent.count++;
    }
    extents->parts[first / part_rows(table->rows)] = extent;
}

static void find_bounds(Las *las)
{
    LasHeader *header = &las->header;
    Extents extents = {las};
    Extent all = {0};
    parallel_spans(las->table.rows, part_rows(las->table.rows), find_extent, &extents);
    for (const Extent *part = extents.parts; part < extents.parts + MOST_PARTS; all.count += part++->count)
        for (int axis = 0; axis < 3 && part->count; axis++)
            widen(&all, axis, part->bounds[axis][0], part->bounds[axis][1]);
    memcpy(header->bounds, all.bounds, sizeof all.bounds);
    header->count = all.count;
    if ((int64_t)header->count < las->table.rows)
        warn(las->writing->warnings, "LAS has no NaN, so %lld points without a position were left out.",
             (long long)las->table.rows - (long long)header->count);
}

static double steps_to(const LasHeader *header, int axis, double value)
{
    return nearbyint((value - header->offset[axis]) / header->scale[axis]);
}

typedef struct {
    const Las *las;
    int axis;
    double worst[MOST_PARTS];
} Rounding;

static void round_part(void *context, int64_t first, int64_t end)
{
    Rounding *rounding = context;
    const Las *las = rounding->las;
    const LasHeader *header = &las->header;
    int axis = rounding->axis;
    double worst = 0;
    for (int64_t row = first; row < end; row++) {
        double value = column_get(&las->table.columns[axis], row), steps = steps_to(header, axis, value);
        double error =
            fabs(steps) <= INT32_MAX ? fabs(steps * header->scale[axis] + header->offset[axis] - value) : INFINITY;
        if (error > worst && has_position(las, row))
            worst = error;
    }
    rounding->worst[first / part_rows(las->table.rows)] = worst;
}

/* The furthest that a coordinate moves, beyond what its own type blurs; infinite if one does not fit. */
static double rounding_error(const Las *las, int axis)
{
    const LasHeader *header = &las->header;
    const Column *column = &las->table.columns[axis];
    double worst = 0, largest = fmax(fabs(header->bounds[axis][0]), fabs(header->bounds[axis][1]));
    Rounding rounding = {las, axis};
    parallel_spans(las->table.rows, part_rows(las->table.rows), round_part, &rounding);
    for (int part = 0; part < MOST_PARTS; part++)
        worst = fmax(worst, rounding.worst[part]);
    return worst <= largest * (column->held == DTYPE_F32 ? FLT_EPSILON / 2 : 4 * DBL_EPSILON) ? 0 : worst;
}

/* The steps of the file that the points came from, if they are still on them; else the finest power of ten. */
static double choose_steps(Las *las, int axis)
{
    LasHeader *header = &las->header;
    const json_t *remembered = object_meta(las->object, "las");
    header->scale[axis] = json_number_value(json_array_get(json_object_get(remembered, "scale"), (size_t)axis));
    header->offset[axis] = json_number_value(json_array_get(json_object_get(remembered, "offset"), (size_t)axis));
    if (header->scale[axis] > 0 && rounding_error(las, axis) == 0)
        return 0;
    double high = header->bounds[axis][0], low = header->bounds[axis][1], reach = high / 2 - low / 2;
    double finest = fmax(reach / 2e9, fmax(fabs(high), fabs(low)) * 1e-14);
    header->scale[axis] = finest > 1e-300 ? pow(10, ceil(log10(finest))) : 1e-3;
    header->offset[axis] = nearbyint((high / 2 + low / 2) / (header->scale[axis] * 1e6)) * (header->scale[axis] * 1e6);
    return rounding_error(las, axis);
}

static Status quantize(Las *las)
{
    LasHeader *header = &las->header;
    find_bounds(las);
    double worst = 0;
    for (int axis = 0; axis < 3; axis++) {
        worst = fmax(worst, choose_steps(las, axis));
        las->table.columns[axis].dtype = DTYPE_NONE;
        for (int side = 0; side < 2; side++)
            header->bounds[axis][side] =
                steps_to(header, axis, header->bounds[axis][side]) * header->scale[axis] + header->offset[axis];
    }
    if (!isfinite(worst))
        return INVALID("the coordinates are beyond the range of LAS; choose ply");
    if (worst > 0)
        warn(las->writing->warnings,
             "LAS holds coordinates as 32-bit steps, so they lost precision: they moved by up to %.2g. PLY keeps them "
             "whole.",
             worst);
    return STATUS_OK;
}

static Column *find_column(const Table *table, const char *name)
{
    for (Column *column = table->columns; column < table_end(table); column++)
        if (column->dtype != DTYPE_NONE && strcmp(column->name, name) == 0)
            return column;
    return NULL;
}

static double nearest_storable(const LasDimension *dimension, double value)
{
    if (dimension->dtype == DTYPE_F64)
        return value;
    double most = dimension->bits                 ? (1 << dimension->bits) - 1
                  : dimension->dtype == DTYPE_U8  ? UINT8_MAX
                  : dimension->dtype == DTYPE_U16 ? UINT16_MAX
                                                  : INT16_MAX;
    return isnan(value) ? 0 : fmin(most, fmax(dimension->dtype == DTYPE_I16 ? -most : 0, nearbyint(value)));
}

typedef struct {
    const LasDimension *dimension;
    const Column *column;
    atomic_bool is_exact;
} Storing;

static void store_part(void *context, int64_t first, int64_t end)
{
    Storing *storing = context;
    const LasDimension *dimension = storing->dimension;
    for (int64_t row = first; row < end && storing->is_exact; row++) {
        double value = column_get(storing->column, row);
        if (value != (dimension->unit != 0
                          ? (float)(nearest_storable(dimension, value / dimension->unit) * dimension->unit)
                          : nearest_storable(dimension, value)))
            storing->is_exact = false;
    }
}

static bool stores_exactly(const LasDimension *dimension, const Column *column, int64_t rows)
{
    Storing storing = {dimension, column, true};
    if (dimension->dtype != DTYPE_F64)
        parallel_spans(rows, part_rows(rows), store_part, &storing);
    return storing.is_exact;
}

/* A column that its dimension holds exactly is no extra. Any other is both. */
static void fill_dimensions(Las *las)
{
    const Array *colors = object_find(las->object, "colors");
    double brighten = colors && colors->dtype != DTYPE_U16 ? UINT16_MAX / colors_full_scale(colors) : 1;
    for (int i = 0; i < las->layout.count; i++) {
        const LasDimension *dimension = &las->layout.dimensions[i];
        Column *column = find_column(&las->table, dimension->name);
        if (!column)
            continue;
        bool is_color = strcmp(column->member, "colors") == 0;
        las->sources[i] = (Source){*column, is_color ? brighten : dimension->unit != 0 ? 1 / dimension->unit : 1};
        if ((!is_color || brighten == 1) && stores_exactly(dimension, column, las->table.rows))
            column->dtype = DTYPE_NONE;
        else
            snprintf(column->name, sizeof column->name, LAS_EXACT_PREFIX "%s", dimension->name);
    }
}

/* Names have 32 bytes, and laspy keeps some for itself. */
static LasExtra describe_extra(const Las *las, Column *column)
{
    column->dtype = column->held == DTYPE_BOOL ? DTYPE_U8 : column->held;
    LasExtra extra = {.type = LAS_EXTRA_TYPES};
    while (las_extra_types[extra.type - 1] != column->dtype)
        extra.type--;
    size_t length = strlen(column->name);
    if (length <= sizeof extra.name &&
        names_find(NAMES("X", "Y", "Z", "bit_fields", "classification_flags"), column->name) < 0) {
        memcpy(extra.name, column->name, length);
        return extra;
    }
    for (length = length < 24 ? length : 24; length && (column->name[length] & 0xc0) == 0x80;)
        length--;
    snprintf(extra.name, sizeof extra.name, "%.*s_%d", (int)length, column->name, (int)(column - las->table.columns));
    warn(las->writing->warnings, "In LAS, \"%s\" is called \"%s\".", column->name, extra.name);
    return extra;
}

/* An extra that came with a value for none gets it again in place of NaN, unless some point now has that value. */
static Status declare_no_data(Las *las, Column *column, LasExtra *extra)
{
    const json_t *value = json_object_get(json_object_get(object_meta(las->object, "las"), "no_data"), column->name);
    if (!json_is_number(value) || !dtype_is_float(column->held))
        return STATUS_OK;
    Column filled = {.held = column->held, .stride = (size_t)dtype_size(column->held)};
    TRY(ARENA_NEW(las->writing->arena, (size_t)las->table.rows * filled.stride, &filled.data));
    double no_data = column->held == DTYPE_F32 ? (float)json_number_value(value) : json_number_value(value);
    for (int64_t row = 0; row < las->table.rows && !is_interrupted(interruption_watched); row++) {
        double held = column_get(column, row);
        if (held == no_data)
            return STATUS_OK;
        column_set(&filled, row, isnan(held) ? no_data : held);
    }
    column->data = filled.data;
    column->stride = filled.stride;
    extra->options |= LAS_EXTRA_HAS_NO_DATA;
    memcpy(extra->no_data[0], &no_data, sizeof no_data);
    return STATUS_OK;
}

static Status write_record(Las *las, const char *user, int id, const void *content, size_t size)
{
    if (size > UINT16_MAX)
        return INVALID("LAS has no room for %s; choose ply or safetensors",
                       id == LAS_WKT_RECORD ? "so long a crs" : "so many fields");
    static const char description[LAS_DESCRIPTION_BYTES];
    LasRecord record = {.id = (uint16_t)id};
    memcpy(record.user, user, strlen(user));
    writer_bytes(las->writing->out, &record, sizeof record);
    WRITER_PUT(las->writing->out, uint16_t, (uint16_t)size);
    writer_bytes(las->writing->out, description, sizeof description);
    writer_bytes(las->writing->out, content, size);
    las->header.record_count++;
    return STATUS_OK;
}

static Status write_records(Las *las)
{
    const char *crs = object_text(las->object, "crs"), *wkt;
    if (crs) {
        TRY(crs_write_wkt(las->writing->arena, crs, &wkt));
        TRY(write_record(las, "LASF_Projection", LAS_WKT_RECORD, wkt, strlen(wkt) + 1));
    }
    FrameNote note = frame_note(las->object, false);
    if (*note.text)
        TRY(write_record(las, LAS_OUR_USER, LAS_FRAME_NOTE_RECORD, note.text, strlen(note.text)));
    LasExtra *extras;
    size_t count = 0;
    TRY(ARENA_NEW(las->writing->arena, (size_t)las->table.count, &extras));
    for (Column *column = las->table.columns; column < table_end(&las->table); column++)
        if (column->dtype != DTYPE_NONE) {
            extras[count] = describe_extra(las, column);
            TRY(declare_no_data(las, column, &extras[count++]));
        }
    if (count)
        TRY(write_record(las, "LASF_Spec", LAS_EXTRAS_RECORD, extras, count * sizeof *extras));
    table_lay_out(&las->table, (size_t)las->layout.size);
    las->header.point_size = (uint16_t)las->table.record_size;
    if (!las->compressed)
        return STATUS_OK;
    Writer *laszip;
    TRY(writer_new(las->writing->arena, &laszip));
    laz_describe(&las->header, laszip);
    TRY(laszip->status);
    return write_record(las, LAS_LASZIP_USER, LAS_LASZIP_RECORD, laszip->data, laszip->size);
}

static void write_point(const Las *las, int64_t row, uint8_t *record)
{
    memset(record, 0, (size_t)las->layout.size);
    for (int axis = 0; axis < 3; axis++)
        memcpy(record + 4 * axis,
               &(int32_t){(int32_t)steps_to(&las->header, axis, column_get(&las->table.columns[axis], row))}, 4);
    for (int i = 0; i < las->layout.count; i++) {
        const LasDimension *dimension = &las->layout.dimensions[i];
        const Source *source = &las->sources[i];
        bool counts_returns = dimension->bits && !dimension->is_flag; /* a lone point is return 1 of 1 */
        if (!source->column.data && !counts_returns)
            continue;
        double value =
            source->column.data ? nearest_storable(dimension, column_get(&source->column, row) * source->factor) : 1;
        if (dimension->bits)
            record[dimension->offset] |= (uint8_t)((int)value << dimension->shift);
        else
            store_unaligned(dimension->dtype, record + dimension->offset, value);
    }
}

/* Leaves out the rows without a position, and counts the others by their return. */
static void write_rows(void *context, Writer *out, int64_t first, int64_t end)
{
    enum { RETURN_OFFSET = 14, RETURN_BITS = 15 };
    Las *las = context;
    size_t size = las->table.record_size;
    uint64_t counts[RETURN_BITS + 1] = {0};
    uint8_t *records = writer_extend(out, (size_t)(end - first) * size), *next = records;
    if (!records)
        return;
    table_pack(&las->table, records, first, end);
    for (uint8_t *record = records; first < end; first++, record += size) {
        if (!has_position(las, first))
            continue;
        if (next < record)
            memcpy(next, record, size);
        write_point(las, first, next);
        counts[next[RETURN_OFFSET] & RETURN_BITS]++;
        next += size;
    }
    out->size = (size_t)(next - out->data);
    for (int i = 0; i < RETURN_BITS; i++)
        __atomic_fetch_add(&las->by_return[i], counts[i + 1], __ATOMIC_RELAXED);
}

static Status write_points(Las *las)
{
    Writing plain = {.arena = las->writing->arena};
    const Writing *target = las->compressed ? &plain : las->writing;
    las->header.points_offset = (uint32_t)las->writing->out->size;
    TRY(writer_new(plain.arena, &plain.out));
    output_expect(target, size_product((size_t)las->table.rows, las->table.record_size));
    TRY(output_items(target, las->table.rows, (int64_t)(BYTES_PER_TASK / las->table.record_size) + 1, write_rows, las));
    memcpy(las->header.by_return, las->by_return, sizeof las->by_return);
    return las->compressed ? laz_encode(plain.arena, &las->header, plain.out->data, las->writing->out) : STATUS_OK;
}

static Status write_file(Writing *writing, const Object *object, bool compressed)
{
    Las las = {writing, object, compressed, .table.arena = writing->arena,
               .header = {{'L', 'A', 'S', 'F'},
                          .major = 1,
                          .minor = 4,
                          .system = "OTHER",
                          .software = "geomd",
                          .header_size = sizeof(LasHeader)}};
    TRY(table_of_sites(&las.table, object, true));
    warn_of_lost_face_fields(writing, object, "LAS");
    bool has_colors =
        find_column(&las.table, "red") && find_column(&las.table, "green") && find_column(&las.table, "blue");
    las.header.point_format = LAS_FIRST_MODERN_FORMAT + has_colors + (has_colors && find_column(&las.table, "nir"));
    las.header.global_encoding =
        LAS_CRS_IS_WKT | json_is_true(json_object_get(object_meta(object, "las"), "standard_gps_time"));
    las.layout = las_layout(las.header.point_format);
    TRY(restore_withheld(&las));
    TRY(quantize(&las));
    fill_dimensions(&las);
    writer_extend(writing->out, sizeof las.header);
    TRY(write_records(&las));
    TRY(write_points(&las));
    las.header.point_format |= compressed ? LAS_COMPRESSED : 0;
    return output_bytes_at(writing, 0, &las.header, sizeof las.header);
}

static Status write_las(Writing *writing, const Object *object)
{
    return write_file(writing, object, false);
}

static Status write_laz(Writing *writing, const Object *object)
{
    return write_file(writing, object, true);
}

const Format las_format = {
    .names = NAMES("las"),
    .extensions = NAMES("las"),
    .media_type = "application/vnd.las",
    .writes = MESHES | CLOUDS,
    .size_with_records = las_size_with_points,
    .read = las_read,
    .write = write_las,
};

const Format laz_format = {
    .names = NAMES("laz"),
    .extensions = NAMES("laz"),
    .media_type = "application/vnd.laszip",
    .writes = MESHES | CLOUDS,
    .read = las_read,
    .write = write_laz,
};
