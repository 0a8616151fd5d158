/* Fills a block of a distance map, by tracing or by rasterising.
 *
 * Where triangles cover only a few pixels each, parallel rays are quicker the other way round: each triangle tests the
 * pixels under it, and an atomic minimum, whose order does not matter, keeps the nearest hit. A sample of the triangles
 * forecasts how many tests that takes. If it is too many, or one triangle is large, the block is traced instead. */
#include "kernels/rays/cast.h"

#include "kernels/backend/compute.h"

/* A traced ray costs about as much as so many tests of a triangle. */
enum { TESTS_PER_RAY = 12 };

static double pixel_slack(const MapArgs *args)
{
    double moved = 0x1p-17 + 0x1p-48 * dvec3_length(args->view.origin);
    return moved * fmax(dvec3_length(affine_row(&args->to_pixels, 0)), dvec3_length(affine_row(&args->to_pixels, 1)));
}

static Status try_rasterizing(Compute *compute, MapArgs *args, bool *succeeded)
{
    const PixelRays *view = &args->view;
    Affine from_pixels = affine_from_columns(view->across, view->down, view->forward, view->origin);
    args->to_pixels = affine_inverse(&from_pixels);
    args->pixel_slack = pixel_slack(args);
    int64_t triangles = args->scene.tree.triangle_count;
    double tests_per_triangle = (double)args->chunk.count * TESTS_PER_RAY / (double)triangles - 2;
    if (!(args->pixel_slack < 1 && tests_per_triangle > 1 && tests_per_triangle < 4 * RASTER_MOST_PIXELS))
        return STATUS_OK;

    args->most_forecast = (uint32_t)(tests_per_triangle * RASTER_SAMPLES);
    void *const *outputs = args->chunk.outputs;
    args->needs_faces = outputs[CAST_INDEX] || outputs[CAST_WEIGHTS] || outputs[CAST_NORMAL];
    size_t bytes = (size_t)args->chunk.count * (args->needs_faces ? sizeof(uint64_t) : sizeof(uint32_t));
    TRY(compute_alloc(compute, "pixel hits", bytes, &args->nearest));
    TRY(DEVICE_NEW(compute, "raster forecast", 1, &args->forecast));
    compute_stage(compute, "rasterize");
    compute_fill(compute, args->nearest, 0xff, bytes);
    compute_fill(compute, args->forecast, 0, sizeof *args->forecast);
    LAUNCH(compute, raster_forecast, RASTER_SAMPLES, args);
    LAUNCH(compute, raster_triangles, triangles, args);
    uint32_t forecast;
    TRY(compute_download(compute, &forecast, args->forecast, sizeof forecast));
    *succeeded = forecast <= args->most_forecast;
    return STATUS_OK;
}

Status cast_map(Compute *compute, const SiteChunk *chunk, const void *map_args)
{
    MapArgs args = *(const MapArgs *)map_args;
    args.chunk = *chunk;
    if (args.view.is_pinhole) {
        LAUNCH(compute, cast_pinhole, chunk->threads, &args);
        return STATUS_OK;
    }
    args.heading = heading_of(vec3_from(args.view.forward));
    bool rasterized = false;
    TRY(try_rasterizing(compute, &args, &rasterized));
    compute_stage(compute, "pixels");
    if (rasterized)
        LAUNCH(compute, raster_outputs, chunk->size[0] * divide_up(chunk->size[1], RASTER_OUTPUT_ROWS), &args);
    else
        LAUNCH(compute, cast_parallel, chunk->threads, &args);
    return STATUS_OK;
}
