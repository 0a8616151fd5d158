#include "daemon/methods/picture/marks.h"

#include "daemon/engine/placement.h"

enum { PATCHES_ACROSS = 100, MARKS_PER_PROGRESS = 1 << 10 };

static DVec3 place_of(const Stage *stage, const Array *positions, int64_t index)
{
    return affine_point(&stage->from_world, positions_get(positions_of(positions, array_data(positions)), index));
}

/* How far apart the points look, from the part of the stage that they cover. */
static Status point_spacing(Arena *arena, const Stage *stage, const Array *points, double *spacing)
{
    double side = (double)stage->width / PATCHES_ACROSS;
    int rows = (int)(stage->height / side) + 1;
    bool *taken;
    TRY(ARENA_ZEROED(arena, (size_t)rows * PATCHES_ACROSS, &taken));
    double patches = 0, seen = 0;
    for (int64_t i = 0; i < points->shape[0]; i++) {
        DVec3 patch = dvec3_scale(place_of(stage, points, i), 1 / side);
        if (patch.x >= 0 && patch.x < PATCHES_ACROSS && patch.y >= 0 && patch.y < rows) {
            bool *here = &taken[(int)patch.y * PATCHES_ACROSS + (int)patch.x];
            patches += !*here;
            *here = true;
            seen++;
        }
    }
    *spacing = seen ? side * sqrt(patches / seen) : side;
    return STATUS_OK;
}

static const Array *field_of_width(const Object *object, const char *name, int width)
{
    const Array *field = object_find(object, name);
    return field && array_width(field) == width && dtype_is_float(field->dtype) ? field : NULL;
}

/* Samples of a surface tell how much of it each stands for. */
static double disc_radius(const Stage *stage, const Array *areas, int64_t point, double usual)
{
    double radius = areas ? sqrt(array_get(areas, point)) * stage_scale(stage) : usual;
    return fmax(radius < 4 * usual ? radius : 4 * usual, 1);
}

Status points_draw(Job *job, const Object *object, const Paint *paint, double fullness, Stage *stage)
{
    const Array *points = object_positions(object), *normals = field_of_width(object, "normals", 3);
    const Array *areas = normals ? field_of_width(object, "area", 1) : NULL;
    double spacing, unlit = paint->kind == PAINT_COLORS ? 0.8 : 1; /* so that white points show */
    TRY(point_spacing(&job->compute->arena, stage, points, &spacing));
    for (int64_t i = 0; i < points->shape[0]; i++) {
        if (i % MARKS_PER_PROGRESS == 0)
            TRY(compute_progress(job->compute, (double)i / (double)points->shape[0]));
        DVec3 normal = normals ? positions_get(positions_of(normals, array_data(normals)), i) : dvec3(0, 0, 0);
        double light = normals ? stage_light(stage, normal) : unlit;
        stage_disc(stage, place_of(stage, points, i), disc_radius(stage, areas, i, fullness * spacing), normal,
                   color_dimmed(paint_entry(paint, i), 0.3 + 0.7 * light));
    }
    return STATUS_OK;
}

Status points_tint(Job *job, const Object *cloud, const Paint *paint, Stage *stage)
{
    const Array *points = object_positions(cloud), *normals = field_of_width(cloud, "normals", 3);
    const Array *areas = field_of_width(cloud, "area", 1);
    double spacing;
    TRY(point_spacing(&job->compute->arena, stage, points, &spacing));
    TRY(stage_begin_tints(&job->compute->arena, stage));
    for (int64_t i = 0; i < points->shape[0]; i++) {
        if (i % MARKS_PER_PROGRESS == 0)
            TRY(compute_progress(job->compute, (double)i / (double)points->shape[0]));
        DVec3 normal = normals ? positions_get(positions_of(normals, array_data(normals)), i) : dvec3(0, 0, 0);
        double radius = 2.5 * (areas ? sqrt(array_get(areas, i)) * stage_scale(stage) : spacing);
        stage_tint(stage, place_of(stage, points, i), fmin(fmax(radius, 3), stage->width / 2.0), normal,
                   color_dimmed(paint_entry(paint, i), normals ? 0.3 + 0.7 * stage_light(stage, normal) : 1));
    }
    return STATUS_OK;
}

Status segments_draw(Job *job, const Object *polyline, const Paint *paint, Stage *stage)
{
    const Array *vertices = object_positions(polyline), *segments = object_find(polyline, "segments");
    const int32_t *ends = array_data(segments);
    for (int64_t i = 0; i < segments->shape[0]; i++, ends += 2) {
        if (i % MARKS_PER_PROGRESS == 0)
            TRY(compute_progress(job->compute, (double)i / (double)segments->shape[0]));
        stage_line(stage, place_of(stage, vertices, ends[0]), place_of(stage, vertices, ends[1]),
                   fmax(stage->width / 1100.0, 1), paint_entry(paint, ends[0]), paint_entry(paint, ends[1]));
    }
    return STATUS_OK;
}
