#include "kernels/sky/raster_pass.h"

#include "kernels/sky/beam.h"

enum { ROWS_BEFORE = 1, ROWS_AFTER = 2 }; /* beyond a strip's own, for the slope and for crossings between strips */

typedef struct {
    Compute *compute;
    const RasterPass *plan;
    SkyChunk sky;
    int32_t first_row, end_row; /* that the chunk's rays can reach */
    int32_t own_rows;           /* of each strip */
    int strip_count, loaded_strip;
    int64_t rays_done;
} Run;

static int azimuth_batch(const RasterPass *plan)
{
    return min_i(plan->batch, max_i(plan->dome.count, plan->suns.count));
}

size_t raster_pass_site_bytes(const RasterPass *plan)
{
    size_t horizons = (size_t)azimuth_batch(plan) * (sizeof(float) + (plan->source.trees ? sizeof(Crowns) : 0));
    return sizeof(Observer) + sizeof(Sums) + (plan->tilted ? sizeof(Vec3) : 0) +
           max_size(horizons, plan->patches.count ? PATCH_BATCH * sizeof(PatchHit) : 0);
}

static void cut_into_strips(Run *run)
{
    const RasterPass *plan = run->plan;
    const SkyChunk *sky = &run->sky;
    int32_t rows = plan->source.rows;
    run->end_row = run->own_rows = rows;
    run->strip_count = 1;
    if (plan->strip_rows == rows)
        return;
    bool rows_run_east = sky->metric.latitude_per_row == 0 || sky->metric.per_east[1] == 0;
    if (plan->on_centres && rows_run_east && !sky->metric.changes) {
        double reach = sky->max_distance * hypotf(sky->metric.per_east[1], sky->metric.per_north[1]) + 2;
        double first = chunk_corner(&sky->chunk, 1);
        run->first_row = (int32_t)fmin(fmax(first - reach, 0), rows - 1);
        run->end_row = (int32_t)fmax(fmin(first + sky->chunk.size[1] + reach, rows), run->first_row + 1);
    }
    run->own_rows = plan->strip_rows - ROWS_BEFORE - ROWS_AFTER;
    run->strip_count = (int)divide_up(run->end_row - run->first_row, run->own_rows);
    run->loaded_strip = -1;
}

static Status load_strip(Run *run, int strip)
{
    const RasterPass *plan = run->plan;
    int64_t rays = plan->dome.count + plan->suns.count + plan->patches.count;
    TRY(compute_progress(run->compute, (double)run->rays_done / (double)max_i64(rays, 1)));
    if (strip == run->loaded_strip)
        return STATUS_OK;
    run->loaded_strip = strip;
    int32_t own = run->first_row + strip * run->own_rows, first = max_i(own - ROWS_BEFORE, 0);
    int32_t end = min_i(min_i(own + run->own_rows, run->end_row) + ROWS_AFTER, plan->source.rows);
    compute_stage(run->compute, "terrain");
    return terrain_load(run->compute, &plan->source, first, end - first, &run->sky.terrain);
}

static Status place_observers(Run *run)
{
    const SiteChunk *chunk = &run->sky.chunk;
    int32_t top = run->plan->on_centres ? chunk_corner(chunk, 1) : 0;
    for (int strip = 0; strip < run->strip_count; strip++) {
        int32_t own = run->first_row + strip * run->own_rows;
        PlaceArgs args = {.first_row = strip == 0 ? INT32_MIN : own,
                          .end_row = strip == run->strip_count - 1 ? INT32_MAX : own + run->own_rows,
                          .on_surface = run->plan->on_surface,
                          .lift = run->plan->lift};
        if (run->plan->on_centres && (args.end_row <= top || args.first_row >= top + chunk->size[1]))
            continue;
        TRY(load_strip(run, strip));
        args.sky = run->sky;
        compute_stage(run->compute, "observers");
        LAUNCH(run->compute, place_observers, chunk->threads, &args);
    }
    return STATUS_OK;
}

static void sweep(Run *run, const Horizons *horizons)
{
    const TerrainSource *source = &run->plan->source;
    SweepArgs args = {*horizons, run->plan->transposed_heights, run->plan->lift,
                      (int)divide_up(max_i(source->columns, source->rows), SWEEP_THREADS)};
    LAUNCH(run->compute, sweep_horizons, args.groups_each * horizons->azimuth_count, &args);
}

static Status find_horizons(Run *run, bool swept, Horizons *horizons)
{
    Compute *compute = run->compute;
    const SiteChunk *chunk = &run->sky.chunk;
    for (int strip = 0; strip < run->strip_count; strip++) {
        TRY(load_strip(run, strip));
        horizons->sky = run->sky;
        horizons->resumes = strip > 0;
        compute_stage(compute, swept ? "sweep" : "horizons");
        if (swept)
            sweep(run, horizons);
        else if (raster_pass_shares_rays(run->plan))
            LAUNCH(compute, beam_horizons, band_count(chunk), horizons);
        else
            LAUNCH(compute, walk_horizons, chunk->threads, horizons);
        if (horizons->crowns) {
            compute_stage(compute, "crowns");
            LAUNCH(compute, walk_crowns, chunk->threads, horizons);
        }
    }
    return STATUS_OK;
}

/* `args` says what is gathered along these azimuths. */
static Status gather_along(Run *run, const Azimuth *azimuths, int count, GatherArgs args)
{
    const RasterPass *plan = run->plan;
    const SiteChunk *chunk = &run->sky.chunk;
    if (count == 0)
        return STATUS_OK;
    Horizons *horizons = &args.horizons;
    int batch = (int)divide_up(count, divide_up(count, plan->batch));
    TRY(DEVICE_NEW(run->compute, "horizons", chunk->count * batch, &horizons->tangents));
    if (plan->source.trees)
        TRY(DEVICE_NEW(run->compute, "crowns", chunk->count * batch, &horizons->crowns));
    args.swept = plan->sweeps && chunk->size[0] == plan->source.columns;
    for (int first = 0; first < count; first += batch) {
        horizons->azimuths = azimuths + first;
        horizons->azimuth_count = min_i(batch, count - first);
        TRY(find_horizons(run, args.swept, horizons));
        compute_stage(run->compute, args.suns ? "suns" : "dome");
        if (run->compute->tuning->has_warps || args.swept || args.suns || args.angles || plan->tilted ||
            horizons->crowns)
            LAUNCH(run->compute, gather_light, chunk->threads, &args);
        else
            LAUNCH(run->compute, gather_level_dome, divide_up(chunk->count, DOME_RUN), &args);
        args.angles = args.angles ? args.angles + batch : NULL;
        run->rays_done += horizons->azimuth_count;
    }
    compute_free(run->compute, horizons->crowns);
    compute_free(run->compute, horizons->tangents);
    return STATUS_OK;
}

static void *output_of_kind(const Run *run, SkyOutputKind kind)
{
    for (int i = 0; i < SITE_MOST_OUTPUTS; i++)
        if (run->plan->outputs[i].kind == kind)
            return run->sky.chunk.outputs[i];
    return NULL;
}

static Status cast_patches(Run *run)
{
    const RasterPass *plan = run->plan;
    const SiteChunk *chunk = &run->sky.chunk;
    PatchArgs args = {.patches = plan->patches.rays,
                      .patch_count = plan->patches.count,
                      .by_cosine = plan->patches.by_cosine,
                      .visible = output_of_kind(run, SKY_OUTPUT_VISIBLE),
                      .hit_distance = output_of_kind(run, SKY_OUTPUT_HIT_DISTANCE),
                      .hit_index = output_of_kind(run, SKY_OUTPUT_HIT_INDEX)};
    TRY(DEVICE_NEW(run->compute, "patch hits", chunk->count * PATCH_BATCH, &args.hits));
    for (; args.first_patch < args.patch_count; args.first_patch += PATCH_BATCH, run->rays_done += PATCH_BATCH) {
        for (int strip = 0; strip < run->strip_count; strip++) {
            TRY(load_strip(run, strip));
            args.sky = run->sky;
            args.resumes = strip > 0;
            compute_stage(run->compute, "patches");
            LAUNCH(run->compute, walk_patches, chunk->threads, &args);
        }
        LAUNCH(run->compute, gather_patches, chunk->count, &args);
    }
    return STATUS_OK;
}

Status raster_pass_chunk(Compute *compute, const SiteChunk *chunk, const void *raster_pass)
{
    const RasterPass *plan = raster_pass;
    Run run = {compute, plan, plan->sky};
    run.sky.chunk = *chunk;
    cut_into_strips(&run);
    TRY(DEVICE_NEW(compute, "observers", chunk->count, &run.sky.observers));
    TRY(DEVICE_NEW(compute, "sums", chunk->count, &run.sky.sums));
    if (plan->tilted)
        TRY(DEVICE_NEW(compute, "normals", chunk->count, &run.sky.normals));
    compute_fill(compute, run.sky.sums, 0, (size_t)chunk->count * sizeof(Sums));
    TRY(place_observers(&run));

    GatherArgs dome = {.by_cosine = plan->dome.by_cosine,
                       .view_weight = plan->dome.view_weight,
                       .band_weight = plan->dome.band_weight,
                       .angles = plan->dome.angle_output < 0 ? NULL : chunk->outputs[plan->dome.angle_output],
                       .angle_count = plan->dome.count};
    TRY(gather_along(&run, plan->dome.azimuths, plan->dome.count, dome));
    TRY(gather_along(&run, plan->suns.azimuths, plan->suns.count, (GatherArgs){.suns = plan->suns.entries}));
    if (plan->patches.count)
        TRY(cast_patches(&run));

    FinishArgs finish = {run.sky};
    memcpy(finish.outputs, plan->outputs, sizeof finish.outputs);
    compute_stage(compute, "outputs");
    LAUNCH(compute, finish_sums, chunk->count, &finish);
    return STATUS_OK;
}
