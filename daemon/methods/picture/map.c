#include "daemon/methods/picture/map.h"

#include "daemon/engine/placement.h"

#include <stdio.h>
#include <time.h>

static Status new_entries(Arena *arena, Array *array)
{
    TRY(array_allocate(array));
    return buffer_defer(arena, array->buffer);
}

static bool points_backwards(DVec3 step)
{
    return fmin(step.x, fmin(step.y, step.z)) < -fmax(step.x, fmax(step.y, step.z));
}

static Map map_along(const Grid *grid, int across, int up)
{
    Affine cells = grid_affine(grid);
    DVec3 step_across = affine_column(&cells, across), step_up = affine_column(&cells, up);
    return (Map){.size = {grid->size[across], grid->size[up]},
                 .reversed = {points_backwards(step_across), !points_backwards(step_up)},
                 .aspect = dvec3_length(step_up) / dvec3_length(step_across) * (double)grid->size[up] /
                           (double)grid->size[across]};
}

/* North is up, but a grid that has no place in the world is an image, whose first row is at the top. */
static Map raster_map(const Object *object)
{
    const Grid *grid = &object->grid;
    Map map = map_along(grid, 0, 1);
    if (!grid_is_placed(object) || grid_has_axes(grid))
        map.reversed[0] = map.reversed[1] = false;
    return map;
}

static Status slice_volume(Arena *arena, const Grid *grid, DVec3 forward, Paint *paint, Map *map)
{
    Affine cells = grid_affine(grid);
    int through = 2;
    for (int axis = 0; axis < 2; axis++)
        if (fabs(dvec3_dot(forward, dvec3_unit(affine_column(&cells, axis)))) >
            fabs(dvec3_dot(forward, dvec3_unit(affine_column(&cells, through)))))
            through = axis;
    int across = through == 0 ? 1 : 0, up = through == 2 ? 1 : 2;
    int64_t middle = grid->size[through] / 2, strides[] = {1, grid->size[0], grid->size[0] * grid->size[1]};
    *map = map_along(grid, across, up);
    snprintf(map->note, sizeof map->note, "%c slice %lld of %lld", "xyz"[through], (long long)middle,
             (long long)grid -> size[through]);

    Array slice = ARRAY_OF(paint->array.dtype, map->size[0] * map->size[1], paint->channels);
    TRY(new_entries(arena, &slice));
    size_t entry_bytes = (size_t)(dtype_size(slice.dtype) * paint->channels);
    for (int64_t i = 0; i < slice.shape[0]; i++) {
        int64_t cell = middle * strides[through] + i % map->size[0] * strides[across] + i / map->size[0] * strides[up];
        memcpy(slice.buffer->data + (size_t)i * entry_bytes, paint->array.buffer->data + (size_t)cell * entry_bytes,
               entry_bytes);
    }
    paint->array = slice;
    return STATUS_OK;
}

/* The mean of each hour of each day of the year, from the first day that has any to the last. */
static Status tabulate_weather(Arena *arena, const Object *weather, Paint *paint, Map *map)
{
    enum { DAYS = 366, HOURS = 24 };
    struct {
        double sum, count;
    } * hours;
    TRY(ARENA_ZEROED(arena, DAYS * HOURS, &hours));
    const Array *times = object_find(weather, "time");
    double offset = 3600 * json_number_value(json_object_get(weather->attributes, "utc_offset"));
    int first = DAYS - 1, last = 0;
    for (int64_t i = 0; i < min_i64(times->shape[0], paint->array.shape[0]); i++) {
        double seconds = array_get(times, i) + offset;
        struct tm local;
        if (!(fabs(seconds) < 1e15) || !gmtime_r(&(time_t){(time_t)seconds}, &local))
            continue;
        hours[local.tm_hour * DAYS + local.tm_yday].sum += array_get(&paint->array, i * paint->channels);
        hours[local.tm_hour * DAYS + local.tm_yday].count++;
        first = min_i(first, local.tm_yday);
        last = max_i(last, local.tm_yday);
    }
    int days = max_i(last - first + 1, 1);
    *map = (Map){.size = {days, HOURS}, .reversed = {false, true}, .aspect = 0.4};
    snprintf(map->note, sizeof map->note, "days %d to %d across, hours 0 to 24 up", first + 1, first + days);
    paint->kind = PAINT_NUMBERS;
    paint->channels = 1;
    paint->array = ARRAY_OF(DTYPE_F64, days * HOURS);
    TRY(new_entries(arena, &paint->array));
    for (int i = 0; i < days * HOURS; i++) {
        int hour = i / days * DAYS + first + i % days;
        ((double *)array_data(&paint->array))[i] = hours[hour].count ? hours[hour].sum / hours[hour].count : NAN;
    }
    return STATUS_OK;
}

Status map_open(Arena *arena, const Object *object, DVec3 forward, Paint *paint, Map *map)
{
    if (object->kind == KIND_WEATHER)
        return tabulate_weather(arena, object, paint, map);
    if (object->grid.rank == 3)
        return slice_volume(arena, &object->grid, forward, paint, map);
    *map = raster_map(object);
    return STATUS_OK;
}

static int64_t cell_at(const Map *map, int axis, double share)
{
    int64_t cell = min_i64((int64_t)(share * (double)map->size[axis]), map->size[axis] - 1);
    return map->reversed[axis] ? map->size[axis] - 1 - cell : cell;
}

Status map_draw(Job *job, const Map *map, const Paint *paint, Canvas *canvas, Area area)
{
    int across = (int)min_i64(divide_up(map->size[0], area.width), 4);
    int down = (int)min_i64(divide_up(map->size[1], area.height), 4);
    for (int y = 0; y < area.height; y++) {
        TRY(compute_progress(job->compute, (double)y / area.height));
        for (int x = 0; x < area.width; x++) {
            Mixture mixture = {0};
            for (int j = 0; j < down; j++)
                for (int i = 0; i < across; i++) {
                    int64_t column = cell_at(map, 0, (x + (i + 0.5) / across) / area.width);
                    int64_t row = cell_at(map, 1, (y + (j + 0.5) / down) / area.height);
                    mixture_add(&mixture, canvas, x, y, paint_entry(paint, row * map->size[0] + column));
                }
            mixture_put(&mixture, canvas, area.left + x, area.top + y);
        }
    }
    return STATUS_OK;
}
