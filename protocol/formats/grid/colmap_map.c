/* COLMAP's depth and normal maps: "width&height&channels&", then float32 planes. A depth of 0 is no reading. */
#include "protocol/formats/grid/cells.h"

#include <inttypes.h>
#include <math.h>

enum { WIDTH, HEIGHT, CHANNELS, HEADER_NUMBERS };

static bool read_header(Cursor *cursor, int64_t sizes[HEADER_NUMBERS])
{
    for (int i = 0; i < HEADER_NUMBERS; i++)
        if (!cursor_take_integer(cursor, &sizes[i]) || !cursor_skip(cursor, "&"))
            return false;
    return true;
}

static bool recognize_colmap_map(const Reading *reading)
{
    Cursor cursor = cursor_over(reading->content);
    return read_header(&cursor, (int64_t[HEADER_NUMBERS]){0});
}

static Status read_colmap_map(Reading *reading, Object *object)
{
    Cursor cursor = cursor_over(reading->content);
    int64_t sizes[HEADER_NUMBERS] = {0};
    read_header(&cursor, sizes);
    TRY(cells_load(reading->content, &cursor, ARRAY_OF(DTYPE_F32, sizes[CHANNELS], sizes[HEIGHT], sizes[WIDTH]),
                   object));
    TRY(values_transpose(object, (int[]){1, 2, 0}));
    object->kind = KIND_GRID;
    grid_set_shape(&object->grid, 2, values_of(object)->shape);
    values_of(object)->rank = sizes[CHANNELS] > 1 ? 3 : 2;
    return STATUS_OK;
}

static Status write_colmap_map(Writing *writing, const Object *object)
{
    const Grid *grid = &object->grid;
    Object *map;
    int64_t channels;
    TRY(cells_require_image(object, "a COLMAP map"));
    TRY(cells_gather(writing, object, &map, &channels));
    TRY(cells_to_float(writing, map, "A COLMAP map"));
    if (grid->origin[0] != 0 || grid->origin[1] != 0 || grid->spacing[0] != 1 || grid->spacing[1] != 1 ||
        grid_has_axes(grid))
        warn(writing->warnings, "A COLMAP map has no origin, spacing or axes, so these were left out.");
    writer_printf(writing->out, "%" PRId64 "&%" PRId64 "&%" PRId64 "&", grid->size[0], grid->size[1], channels);
    const float *values = array_data(values_of(map));
    for (int64_t channel = 0, count = array_count(values_of(map)); channel < channels; channel++)
        for (int64_t i = channel; i < count; i += channels)
            WRITER_PUT(writing->out, float, isnan(values[i]) ? 0 : values[i]);
    return STATUS_OK;
}

const Format colmap_map_format = {
    .names = NAMES("colmap_map", "bin"),
    .extensions = NAMES("bin"),
    .media_type = "application/octet-stream",
    .writes = GRIDS,
    .recognize = recognize_colmap_map,
    .read = read_colmap_map,
    .write = write_colmap_map,
};
