/* From arrays to columns. */
#include "protocol/formats/geometry/strided.h"
#include "protocol/formats/geometry/table.h"
#include "protocol/object_check.h"
#include "protocol/text_field.h"

#include <stdio.h>

static bool has_column(const Table *table, const char *name)
{
    for (int i = 0; i < table->count; i++)
        if (strcmp(table->columns[i].name, name) == 0)
            return true;
    return false;
}

static Status add_column(Table *table, const char *wanted, const Column *source)
{
    char name[MEMBER_NAME_LIMIT];
    snprintf(name, sizeof name, "%s", wanted);
    for (int number = table->count + 1; has_column(table, name); number++)
        snprintf(name, sizeof name, "%.*s_%d", COLUMN_NAME_LIMIT - 16, wanted, number);
    TRY(table_add_named(table, name, source->held));
    Column *column = &table->columns[table->count - 1];
    column->member = source->member;
    column->channel = source->channel;
    column->channels = source->channels;
    column->held = source->held;
    column->data = source->data;
    column->stride = source->stride;
    column->strings = source->strings;
    return STATUS_OK;
}

static const char *const *channel_names(const char *name, int64_t channels)
{
    static const char *const axes[] = {"x", "y", "z"}, *const normals[] = {"nx", "ny", "nz"},
                             *const colors[] = {"red", "green", "blue", "alpha"};
    if (channels == 2 || channels == 3) {
        if (strcmp(name, "points") == 0)
            return axes;
        if (strcmp(name, "normals") == 0)
            return normals;
    }
    return (channels == 3 || channels == 4) && strcmp(name, "colors") == 0 ? colors : NULL;
}

/* The axes of `array` from `site_rank` on are channels. */
static Status add_array(Table *table, const char *name, const Array *array, int site_rank)
{
    Array entry = {.rank = array->rank - site_rank};
    memcpy(entry.shape, array->shape + site_rank, (size_t)entry.rank * sizeof *entry.shape);
    int64_t channels = array_count(&entry);
    const char *const *names = channel_names(name, channels);
    size_t size = (size_t)dtype_size(array->dtype);
    for (int i = 0; i < channels; i++) {
        char numbered[MEMBER_NAME_LIMIT];
        snprintf(numbered, sizeof numbered, "%.*s[%d]", COLUMN_NAME_LIMIT - 16, name, i);
        Column source = {.member = name,
                         .channel = i,
                         .channels = (int)channels,
                         .held = array->dtype,
                         .data = (uint8_t *)array_data(array) + (size_t)i * size,
                         .stride = (size_t)channels * size,
                         .strings = text_field_strings(array)};
        TRY(add_column(table, names ? names[i] : entry.rank ? numbered : name, &source));
    }
    return STATUS_OK;
}

static Status cell_centres(Arena *arena, const Object *object, Array *centres)
{
    const Grid *grid = &object->grid;
    int width = grid->rank == 3 || grid->origin[2] != 0 || grid->axes[2][0] != 0 || grid->axes[2][1] != 0 ? 3 : 2;
    int64_t count = object_site_count(object);
    *centres = ARRAY_OF(DTYPE_F64, count, width);
    TRY(array_allocate(centres));
    TRY(buffer_defer(arena, centres->buffer));
    double *out = array_data(centres);
    for (int64_t i = 0; i < count; i++) {
        TRY(interruption_check());
        int64_t cell[3] = {i % grid->size[0], i / grid->size[0] % grid->size[1], i / grid->size[0] / grid->size[1]};
        for (int row = 0; row < width; row++, out++) {
            *out = grid->origin[row];
            for (int axis = 0; axis < 3; axis++)
                *out += grid->axes[row][axis] * ((double)cell[axis] * grid->spacing[axis]);
        }
    }
    return STATUS_OK;
}

static Status add_positions(Table *table, const Object *object, bool always_3d)
{
    static double zero;
    Array centres;
    const Array *positions = object->kind == KIND_GRID ? &centres : object_positions(object);
    if (object->kind == KIND_GRID)
        TRY(cell_centres(table->arena, object, &centres));
    table->rows = positions->shape[0];
    TRY(add_array(table, "points", positions, 1));
    if (!always_3d || table->count == 3)
        return STATUS_OK;
    return add_column(table, "z", &(Column){.member = "points", .held = positions->dtype, .data = (uint8_t *)&zero});
}

Status table_of_sites(Table *table, const Object *object, bool always_3d)
{
    if (object->kind == KIND_TABLE)
        table->rows = table_row_count(object);
    else
        TRY(add_positions(table, object, always_3d));
    for (int i = 0; i < object->member_count; i++) {
        const Member *member = &object->members[i];
        if (object_is_field(object, member->name) && !object_is_face_field(object, member->name))
            TRY(add_array(table, member->name, &member->array, object->kind == KIND_GRID ? object->grid.rank : 1));
    }
    return STATUS_OK;
}

Status table_of_faces(Table *table, const Object *mesh)
{
    table->rows = object_find(mesh, "faces")->shape[0];
    for (int i = 0; i < mesh->member_count; i++) {
        const Member *member = &mesh->members[i];
        if (object_is_face_field(mesh, member->name))
            TRY(add_array(table, member->name[5] ? member->name + 5 : member->name, &member->array, 1));
    }
    return STATUS_OK;
}

void table_lay_out(Table *table, size_t offset)
{
    for (Column *column = table->columns; column < table_end(table); column++) {
        column->offset = offset;
        offset += column->dtype == DTYPE_NONE ? 0 : (size_t)dtype_size(column->dtype);
    }
    table->record_size = offset;
}

static void pack_column(const Column *column, uint8_t *records, size_t record_size, int64_t first, int64_t count)
{
    uint8_t *to = records + column->offset;
    int size = dtype_size(column->dtype);
    if (column->held == column->dtype) {
        copy_strided(to, record_size, column_at(column, first), column->stride, size, count);
        return;
    }
    for (int64_t i = 0; i < count; i++, to += record_size)
        store_unaligned(column->dtype, to, column_get(column, first + i));
}

void table_pack(void *context, uint8_t *records, int64_t first, int64_t end)
{
    const Table *table = context;
    for (int64_t row = first; row < end; row += STRIDED_BLOCK)
        for (int i = 0; i < table->count; i++)
            if (table->columns[i].dtype != DTYPE_NONE)
                pack_column(&table->columns[i], records + (size_t)(row - first) * table->record_size,
                            table->record_size, row, end - row < STRIDED_BLOCK ? end - row : STRIDED_BLOCK);
}
