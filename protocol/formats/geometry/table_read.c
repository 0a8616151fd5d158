/* From columns to arrays. */
#include "protocol/formats/geometry/strided.h"
#include "protocol/formats/geometry/table.h"
#include "protocol/formats/parallel.h"
#include "protocol/object_check.h"

#include <ctype.h>
#include <stdio.h>

/* An array with a meaning, and the names of its channels in lower-case letters and digits, the likeliest first. */
typedef struct {
    const char *member;
    int least_channels;
    const char *const *names[4];
} Convention;

static const Convention positions = {
    "points",
    2,
    {NAMES("x", "easting", "east", "posx", "positionx", "pointx", "coordx", "xcoord", "xcoordinate", "points0",
           "rechtswert", "longitude", "lon", "long", "lng", "e"),
     NAMES("y", "northing", "north", "posy", "positiony", "pointy", "coordy", "ycoord", "ycoordinate", "points1",
           "hochwert", "latitude", "lat", "n"),
     NAMES("z", "posz", "positionz", "pointz", "coordz", "zcoord", "zcoordinate", "points2", "elevation", "elev",
           "height", "altitude", "alt", "h")},
};

static const Convention conventions[] = {
    {"normals",
     2,
     {NAMES("nx", "normalx", "normals0"), NAMES("ny", "normaly", "normals1"), NAMES("nz", "normalz", "normals2")}},
    {"colors",
     3,
     {NAMES("red", "diffusered", "r"), NAMES("green", "diffusegreen", "g"), NAMES("blue", "diffuseblue", "b"),
      NAMES("alpha")}},
    {"intensity", 1, {NAMES("intensity", "scalarintensity")}},
    {"classification", 1, {NAMES("classification", "scalarclassification")}},
};

/* Names that an object or its message gives another meaning. */
static const char *const *const reserved =
    NAMES("points", "vertices", "faces", "segments", "normals", "kind", "handle", "shape", "origin", "spacing", "axes");

typedef struct {
    Table *table;
    RowMeaning meaning;
    Object *object;
} Allocation;

/* Compares letters and digits alone, up to any unit in brackets. */
static bool goes_by(const char *name, const char *plain)
{
    for (; *name && *name != '(' && !(*name == '[' && !isdigit((uint8_t)name[1])); name++)
        if ((isalnum((uint8_t)*name) || (uint8_t)*name >= 0x80) && tolower((uint8_t)*name) != *plain++)
            return false;
    return *plain == '\0';
}

static bool goes_by_any(const char *name, const char *const *plain)
{
    while (*plain && !goes_by(name, *plain))
        plain++;
    return *plain;
}

static Column *find_column(const Table *table, const char *const *names)
{
    for (; names && *names; names++)
        for (Column *column = table->columns; column < table_end(table); column++)
            if (column->dtype != DTYPE_NONE && !column->member && goes_by(column->name, *names))
                return column;
    return NULL;
}

static int find_channels(const Table *table, const Convention *convention, Column **channels)
{
    int count = 0;
    while (count < 4 && (channels[count] = find_column(table, convention->names[count])))
        count++;
    return count >= convention->least_channels ? count : 0;
}

bool table_names_coordinates(const Table *table)
{
    Column *channels[4];
    return find_channels(table, &positions, channels) > 0;
}

int table_find_coordinates(const Table *table, Column *axes[4])
{
    return find_channels(table, &positions, axes);
}

bool table_is_coordinate(const Table *table, const Column *column)
{
    Column *channels[4];
    for (int i = find_channels(table, &positions, channels) - 1; i >= 0; i--)
        if (channels[i] == column)
            return true;
    return false;
}

static Status add_member(const Allocation *allocation, const char *name, Column **channels, int count, bool scalar)
{
    Dtype held = channels[0]->dtype;
    for (int i = 1; i < count; i++)
        held = channels[i]->dtype == held ? held : DTYPE_F64;
    Object *object = allocation->object;
    int64_t rows = allocation->table->rows;
    uint8_t *data;
    TRY(object_add(object, name, scalar ? ARRAY_OF(held, rows) : ARRAY_OF(held, rows, count), &data));
    for (int i = 0; i < count; i++) {
        Column *column = channels[i];
        column->member = object->members[object->member_count - 1].name;
        column->channel = i;
        column->channels = count;
        column->held = held;
        column->data = data + i * dtype_size(held);
        column->stride = (size_t)count * (size_t)dtype_size(held);
    }
    return STATUS_OK;
}

static Status add_positions(const Allocation *allocation)
{
    Column *channels[4];
    int count = find_channels(allocation->table, &positions, channels);
    bool of_mesh = allocation->meaning == ROWS_ARE_VERTICES;
    if (count < (of_mesh ? 3 : 2))
        return INVALID("it has no coordinates: there must be columns called x, y and z");
    if (goes_by_any(channels[0]->name, NAMES("longitude", "lon", "long", "lng")) &&
        goes_by_any(channels[1]->name, NAMES("latitude", "lat")))
        TRY(object_set_meta(allocation->object, "lonlat", json_string("named")));
    return add_member(allocation, of_mesh ? "vertices" : "points", channels, count, false);
}

static Status add_conventional(const Allocation *allocation, const Convention *convention)
{
    Column *channels[4];
    int count = find_channels(allocation->table, convention, channels);
    bool flat_normals = convention == &conventions[0] && count == 2;
    if (count == 0 || (flat_normals && allocation->object->members[0].array.shape[1] == 3))
        return STATUS_OK;
    char name[MEMBER_NAME_LIMIT];
    snprintf(name, sizeof name, "%s%s", allocation->meaning == ROWS_ARE_FACES ? "face_" : "", convention->member);
    return add_member(allocation, name, channels, count, count == 1);
}

void choose_field_name(const Object *object, const char *prefix, const char *given, size_t length, int number,
                       char *name)
{
    json_t *text = text_to_json(given, length);
    snprintf(name, MEMBER_NAME_LIMIT, "%s%s", prefix, json_string_length(text) ? json_string_value(text) : "column");
    json_decref(text);
    for (char *dot = name; (dot = strchr(dot, '.'));)
        *dot = '_';
    for (size_t stem = strlen(name);
         names_find(reserved, name) >= 0 || object_is_attribute(name) || object_find(object, name); number++)
        snprintf(name + stem, MEMBER_NAME_LIMIT - stem, "_%d", number);
}

static bool is_channel(const Column *column, const Column *first, size_t stem, int channel)
{
    char suffix[16];
    snprintf(suffix, sizeof suffix, "[%d]", channel);
    return column->dtype != DTYPE_NONE && !column->member && strncmp(column->name, first->name, stem) == 0 &&
           strcmp(column->name + stem, suffix) == 0;
}

static Status add_field(const Allocation *allocation, Column *first, Column **channels)
{
    const Column *end = allocation->table->columns + allocation->table->count;
    size_t length = strlen(first->name), stem = length > 3 ? length - 3 : 0;
    int count = 0;
    for (; stem && first + count < end && is_channel(first + count, first, stem, count); count++)
        channels[count] = first + count;
    channels[0] = first;
    char name[MEMBER_NAME_LIMIT];
    const char *prefix = allocation->meaning == ROWS_ARE_FACES ? "face_" : "";
    if (allocation->meaning == ROWS_ARE_VERTICES && strncmp(first->name, "face_", 5) == 0)
        prefix = "vertex_";
    choose_field_name(allocation->object, prefix, first->name, count ? stem : length,
                      (int)(first - allocation->table->columns) + 1, name);
    return add_member(allocation, name, channels, count ? count : 1, count == 0);
}

Status table_allocate(Table *table, RowMeaning meaning, int64_t rows, Object *object)
{
    Allocation allocation = {table, meaning, object};
    table->rows = rows;
    if (meaning != ROWS_ARE_FACES) {
        object->kind = meaning == ROWS_ARE_VERTICES ? KIND_MESH : KIND_CLOUD;
        TRY(add_positions(&allocation));
    }
    for (int i = 0; i < COUNT_OF(conventions); i++)
        TRY(add_conventional(&allocation, &conventions[i]));
    Column **channels;
    TRY(ARENA_NEW(table->arena, (size_t)table->count, &channels));
    for (int i = 0; i < table->count; i++)
        if (table->columns[i].dtype != DTYPE_NONE && !table->columns[i].member)
            TRY(add_field(&allocation, &table->columns[i], channels));
    return STATUS_OK;
}

/* How many columns from this one on have the same bytes in a record as in their array. */
static int plain_run(const Table *table, const Column *first)
{
    int count = 0;
    for (const Column *column = first; column < table_end(table); column++, count++) {
        size_t along = (size_t)count * (size_t)dtype_size(first->held);
        if (column->member != first->member || column->held != column->dtype || column->data != first->data + along ||
            column->offset != first->offset + along)
            break;
    }
    return count;
}

static void convert_column(const Column *column, const Cursor *records, size_t record_size, int64_t first,
                           int64_t count)
{
    int size = dtype_size(column->dtype);
    Cursor value = *records;
    for (int64_t i = 0; i < count; i++) {
        value.at = records->at + (size_t)i * record_size + column->offset;
        if (column->held == column->dtype)
            cursor_read(&value, column_at(column, first + i), (size_t)size);
        else
            column_set(column, first + i, cursor_value(&value, column->dtype));
    }
}

typedef struct {
    const Table *table;
    Cursor records;
    int64_t first;
} Unpacking;

static void unpack_rows(void *context, int64_t done, int64_t count)
{
    const Unpacking *unpacking = context;
    const Table *table = unpacking->table;
    int64_t first = unpacking->first;
    Cursor rest = unpacking->records, *records = &rest;
    cursor_take(records, (size_t)done * table->record_size);
    for (; done < count; done += STRIDED_BLOCK) {
        int64_t block = count - done < STRIDED_BLOCK ? count - done : STRIDED_BLOCK;
        for (const Column *column = table->columns;
             column < table_end(table) && !is_interrupted(interruption_watched);) {
            int run = column->data && !records->big_endian ? plain_run(table, column) : 0;
            if (run) {
                copy_strided(column_at(column, first + done), column->stride, records->at + column->offset,
                             table->record_size, run * dtype_size(column->held), block);
            } else if (column->data) {
                convert_column(column, records, table->record_size, first + done, block);
            }
            column += run ? run : 1;
        }
        cursor_take(records, (size_t)block * table->record_size);
    }
}

void table_unpack(const Table *table, Cursor *records, int64_t first, int64_t count)
{
    parallel_spans(count, ROWS_PER_TASK, unpack_rows, &(Unpacking){table, *records, first});
    cursor_take(records, (size_t)count * table->record_size);
}

void table_take(void *context, const uint8_t *records, int64_t first, int64_t count)
{
    const Table *table = context;
    unpack_rows(&(Unpacking){table, {records, records, records + (size_t)count * table->record_size}, first}, 0, count);
}

Status column_parse(const Column *column, int64_t row, Cursor *text)
{
    if (column->held == DTYPE_I64)
        return cursor_integer(text, column->name, column_at(column, row));
    double value;
    TRY(cursor_local_number(text, column->name, &value));
    if (!column->data)
        return STATUS_OK;
    if (!dtype_is_float(column->dtype) && !dtype_holds(column->dtype, value))
        return INVALID_AT_LINE(text, "%s is %g, but the header declares it as %s", column->name, value,
                               dtype_name(column->dtype));
    column_set(column, row, value);
    return STATUS_OK;
}

Status table_require_row_end(Cursor *text)
{
    if (cursor_skip_spaces(text))
        return INVALID_AT_LINE(text,
                               "this line, or the one before it, has more or fewer values than the header declares");
    return STATUS_OK;
}
