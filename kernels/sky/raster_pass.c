#include "kernels/sky/raster_pass.h"

#include "kernels/sky/beam.h"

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

static bool in_strips(const RasterPass *plan)
{
    return plan->strip_rows < plan->source.rows;
}

size_t raster_pass_site_bytes(const RasterPass *plan)
{
    size_t each = sizeof(float) + (plan->source.trees ? 1 + CROWN_MOST_SPANS * sizeof(Span) : 0) +
                  (plan->mix.source_count && in_strips(plan) ? sizeof(RasterPath) : 0);
    return sizeof(Observer) + sizeof(float) + light_sums_site_bytes(&plan->mix) + (plan->tilted ? sizeof(Vec3) : 0) +
           max_size((size_t)azimuth_batch(plan) * each, plan->patches.count ? PATCH_BATCH * sizeof(PatchHit) : 0) +
           sizeof(uint32_t);
}

static void cut_into_strips(Run *run)
{
    const RasterPass *plan = run->plan;
    const SkyChunk *sky = &run->sky;
    int32_t rows = plan->source.rows;
    run->end_row = run->own_rows = rows;
    run->strip_count = 1;
    if (!in_strips(plan))
        return;
    bool rows_run_east = sky->land.metric.latitude_per_row == 0 || sky->land.metric.per_east[1] == 0;
    if (plan->on_centres && rows_run_east && !sky->land.metric.changes) {
        double legs = plan->mix.source_count ? 2 : 1; /* a path's hits are within the reach, and so is their shade */
        double reach =
            legs * (sky->land.max_distance * hypotf(sky->land.metric.per_east[1], sky->land.metric.per_north[1]) + 2);
        double first = chunk_corner(&sky->chunk, 1);
        run->first_row = (int32_t)fmin(fmax(first - reach, 0), rows - 1);
        run->end_row = (int32_t)fmax(fmin(first + sky->chunk.size[1] + reach, rows), run->first_row + 1);
    }
    run->own_rows = plan->strip_rows - PLACING_ROWS_BEFORE - PLACING_ROWS_AFTER;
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
    int32_t own = run->first_row + strip * run->own_rows, first = max_i(own - PLACING_ROWS_BEFORE, 0);
    int32_t end = min_i(min_i(own + run->own_rows, run->end_row) + PLACING_ROWS_AFTER, plan->source.rows);
    compute_stage(run->compute, "terrain");
    return terrain_load(run->compute, &plan->source, first, end - first, &run->sky.land.terrain);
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
                          .lift = run->plan->lift,
                          .tolerance = run->plan->tolerance,
                          .counts = run->plan->counts};
        if (run->plan->on_centres && (args.end_row <= top || args.first_row >= top + chunk->size[1]))
            continue;
        TRY(load_strip(run, strip));
        args.sky = run->sky;
        compute_stage(run->compute, "observers");
        LAUNCH(run->compute, place_observers, chunk->threads, &args);
    }
    return STATUS_OK;
}

static Status find_horizons(Run *run, Horizons *horizons)
{
    Compute *compute = run->compute;
    const SiteChunk *chunk = &run->sky.chunk;
    bool as_beams = raster_pass_shares_rays(run->plan);
    int64_t items = as_beams ? tile_count(&run->sky) : chunk->threads;
    if (horizons->crowns)
        compute_fill(compute, horizons->crown_counts, 0, (size_t)(chunk->count * horizons->azimuth_count));
    for (int strip = 0; strip < run->strip_count; strip++) {
        TRY(load_strip(run, strip));
        horizons->sky = run->sky;
        horizons->resumes = strip > 0;
        compute_stage(compute, "horizons");
        compute_launch(compute, as_beams ? &kernel_beam_horizons : &kernel_walk_horizons, horizons, items);
        if (horizons->crowns) {
            compute_stage(compute, "crowns");
            compute_launch(compute, as_beams ? &kernel_beam_crowns : &kernel_walk_crowns, horizons, items);
        }
    }
    return STATUS_OK;
}

/* Takes one round of paths through the strips, until all have ended. */
static Status follow_paths(Run *run, BounceArgs *args)
{
    Compute *compute = run->compute;
    for (args->turn = 0;; args->turn++) {
        uint32_t any_alive;
        compute_fill(compute, args->any_alive, 0, sizeof any_alive);
        LAUNCH(compute, turn_paths, run->sky.chunk.threads, args);
        TRY(compute_download(compute, &any_alive, args->any_alive, sizeof any_alive));
        if (!any_alive)
            return STATUS_OK;
        for (int strip = 0; strip < run->strip_count; strip++) {
            TRY(load_strip(run, strip));
            args->horizons.sky = run->sky;
            compute_stage(compute, "bounce");
            LAUNCH(compute, trace_paths, run->sky.chunk.threads, args);
        }
    }
}

static Status gather_bounce(Run *run, const Horizons *horizons, int first_azimuth)
{
    const RasterPass *plan = run->plan;
    Compute *compute = run->compute;
    BounceArgs args = {*horizons, plan->bounce, first_azimuth, plan->dome.count,
                       plan->tilted ? STEEP_ROUNDS : LEVEL_ROUNDS};
    compute_stage(compute, "bounce");
    if (!in_strips(plan)) {
        LAUNCH(compute, bounce_on_raster, run->sky.chunk.threads, &args);
        return STATUS_OK;
    }
    int64_t mark = compute_mark(compute);
    TRY(DEVICE_NEW(compute, "paths", run->sky.chunk.count * horizons->azimuth_count, &args.paths));
    TRY(DEVICE_NEW(compute, "paths", 1, &args.any_alive));
    for (; args.round < args.rounds; args.round++)
        TRY(follow_paths(run, &args));
    compute_free_since(compute, mark);
    return STATUS_OK;
}

/* `args` says what is gathered along these azimuths. */
static Status gather_along(Run *run, const Azimuth *azimuths, int count, GatherArgs args)
{
    const RasterPass *plan = run->plan;
    Compute *compute = run->compute;
    const SiteChunk *chunk = &run->sky.chunk;
    if (count == 0)
        return STATUS_OK;
    Horizons *horizons = &args.horizons;
    int batch = (int)divide_up(count, divide_up(count, plan->batch));
    int64_t mark = compute_mark(compute);
    TRY(DEVICE_NEW(compute, "horizons", chunk->count * batch, &horizons->tangents));
    if (plan->source.trees) {
        TRY(DEVICE_NEW(compute, "crowns", chunk->count * batch, &horizons->crown_counts));
        TRY(DEVICE_NEW(compute, "crowns", chunk->count * batch * CROWN_MOST_SPANS, &horizons->crowns));
    }
    for (int first = 0; first < count; first += batch) {
        horizons->azimuths = azimuths + first;
        horizons->azimuth_count = min_i(batch, count - first);
        TRY(find_horizons(run, horizons));
        compute_stage(compute, args.columns ? "suns" : "dome");
        compute_launch(compute,
                       args.columns ? &kernel_gather_suns
                       : args.skies ? &kernel_gather_skies
                                    : &kernel_gather_dome,
                       &args, chunk->count);
        if (!args.columns && plan->mix.source_count)
            TRY(gather_bounce(run, horizons, first));
        args.angles = args.angles ? args.angles + batch : NULL;
        args.skies = args.skies ? args.skies + (int64_t)batch * SKY_COLUMN : NULL;
        run->rays_done += horizons->azimuth_count;
    }
    compute_free_since(compute, mark);
    return STATUS_OK;
}

static Status cast_patches(Run *run)
{
    const RasterPass *plan = run->plan;
    const SiteChunk *chunk = &run->sky.chunk;
    PatchArgs args = {.patches = plan->patches.rays,
                      .patch_count = plan->patches.count,
                      .by_cosine = plan->patches.by_cosine,
                      .visible = light_output(&plan->mix, chunk, SKY_OUTPUT_VISIBLE),
                      .hit_distance = light_output(&plan->mix, chunk, SKY_OUTPUT_HIT_DISTANCE),
                      .hit_index = light_output(&plan->mix, chunk, SKY_OUTPUT_HIT_INDEX)};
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
    Run run = {compute, plan, {*chunk, plan->land}};
    cut_into_strips(&run);
    TRY(DEVICE_NEW(compute, "observers", chunk->count, &run.sky.observers));
    TRY(DEVICE_NEW(compute, "observers", chunk->count, &run.sky.eyes));
    if (plan->tilted)
        TRY(DEVICE_NEW(compute, "normals", chunk->count, &run.sky.normals));
    TRY(light_sums_begin(compute, &plan->mix, chunk, &run.sky.sums));
    TRY(place_observers(&run));

    GatherArgs dome = {.skies = plan->mix.sky_tables,
                       .sky_count = plan->mix.sky_count,
                       .weighting = plan->dome.weighting,
                       .view_weight = plan->dome.view_weight,
                       .angles = light_output(&plan->mix, chunk, SKY_OUTPUT_HORIZON),
                       .angle_count = plan->dome.count};
    GatherArgs suns = {.columns = plan->suns.columns, .entries = plan->suns.entries};
    TRY(gather_along(&run, plan->dome.azimuths, plan->dome.count, dome));
    TRY(gather_along(&run, plan->suns.azimuths, plan->suns.count, suns));
    if (plan->patches.count)
        TRY(cast_patches(&run));
    light_sums_finish(compute, &plan->mix, chunk, run.sky.sums);
    return STATUS_OK;
}
