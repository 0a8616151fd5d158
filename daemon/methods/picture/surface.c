#include "daemon/methods/picture/surface.h"

#include "daemon/methods/rays/scene.h"
#include "daemon/methods/rays/view.h"

enum { LEAST_STRIP_SPOTS = 1 << 17, MOST_STRIP_SPOTS = 1 << 19, SPOT_BYTES = 32 };

/* What the rays of some rows have found, in one piece of memory. */
typedef struct {
    float *distances;
    int32_t *faces;
    Vec3 *normals;
    float (*weights)[3]; /* last, since one colour for each face needs none */
} Strip;

static Strip strip_in(float *memory, size_t spots)
{
    return (Strip){memory, (int32_t *)(memory + spots), (Vec3 *)(memory + 2 * spots),
                   (float(*)[3])(memory + 5 * spots)};
}

/* Each strip waits for the device, and then for all cores. */
static size_t strip_spots(const Job *job)
{
    return job->device->budget / 16 < (size_t)MOST_STRIP_SPOTS * SPOT_BYTES ? LEAST_STRIP_SPOTS : MOST_STRIP_SPOTS;
}

size_t surface_device_bytes(const Job *job, const Target *mesh)
{
    SitesQuery query = {.held_bytes = strip_spots(job) * (SPOT_BYTES + sizeof(uint64_t)) + sizeof(uint32_t)};
    scene_plan(job, mesh, &query);
    return max_size(query.held_bytes, query.setup_bytes);
}

static void shade_strip(const Strip *strip, const Target *mesh, const Paint *paint, const Stage *stage, Spot *spots,
                        int64_t count)
{
    const int32_t *corners = array_data(mesh->indices);
    double spots_per_unit = stage_scale(stage);
#pragma omp parallel for schedule(static, 1024)
    for (int64_t i = 0; i < count; i++) {
        int64_t face = strip->faces[i];
        if (face < 0)
            continue;
        Color color = paint->kind == PAINT_PLAIN ? paint->steps[0]
                      : paint->per_face          ? paint_entry(paint, face)
                                                 : paint_between(paint, &corners[3 * face], strip->weights[i], 3);
        double light = stage_light(stage, dvec3_from(strip->normals[i]));
        spots[i] = (Spot){(float)(strip->distances[i] * spots_per_unit),
                          color_dimmed(color, paint_has_scale(paint) ? 0.3 + 0.7 * light : light)};
    }
}

Status surface_draw(Job *job, const Target *mesh, const Paint *paint, Stage *stage)
{
    Affine to_world = affine_inverse(&stage->from_world);
    PixelRays view = {.origin = affine_point(&to_world, dvec3(0.5, 0.5, 0)),
                      .across = affine_column(&to_world, 0),
                      .down = affine_column(&to_world, 1),
                      .forward = direction_unit(affine_column(&to_world, 2))};
    MapArgs args = {.view = view_in_frame(&view, mesh), .least_distance = -INFINITY};
    TRY(scene_for_casting(job, mesh, -INFINITY, NAN, &args.scene));
    bool is_flat_color = paint->per_face || paint->kind == PAINT_PLAIN;
    int rows = min_i((int)(strip_spots(job) / (size_t)stage->width), stage->height);
    size_t spots = (size_t)rows * (size_t)stage->width;
    float *device_memory, *host_memory;
    TRY(compute_alloc(job->compute, "picture strip", spots * SPOT_BYTES, &device_memory));
    TRY(arena_alloc(stage->arena, spots * SPOT_BYTES, &host_memory));
    compute_fill(job->compute, device_memory, 0, spots * SPOT_BYTES);
    Strip on_device = strip_in(device_memory, spots), on_host = strip_in(host_memory, spots);

    for (int top = 0; top < stage->height; top += rows) {
        TRY(compute_progress(job->compute, (double)top / stage->height));
        rows = min_i(rows, stage->height - top);
        int tiles_across = (int)divide_up(stage->width, 8), tiles_down = (int)divide_up(rows, 4);
        SiteChunk chunk = {.count = rows * stage->width,
                           .threads = tiles_across * tiles_down * SITE_TILE_THREADS,
                           .start = {0, top, 0},
                           .size = {stage->width, rows, 1},
                           .tile_bits = {3, 2, 0},
                           .tiles = {tiles_across, tiles_down, 1},
                           .outputs = {[CAST_DISTANCE] = on_device.distances,
                                       [CAST_INDEX] = on_device.faces,
                                       [CAST_WEIGHTS] = on_device.weights,
                                       [CAST_NORMAL] = on_device.normals}};
        int64_t mark = compute_mark(job->compute);
        TRY(cast_map(job->compute, &chunk, &args));
        compute_free_since(job->compute, mark);
        TRY(compute_download(job->compute, host_memory, device_memory,
                             spots * (SPOT_BYTES - (is_flat_color ? sizeof *on_host.weights : 0))));
        compute_stage(job->compute, "shade");
        shade_strip(&on_host, mesh, paint, stage, &stage->spots[(size_t)top * (size_t)stage->width],
                    rows * stage->width);
    }
    return STATUS_OK;
}
