#include "daemon/methods/sky/raster_sky.h"

#include "daemon/methods/sky/raster_scene.h"
#include "kernels/sky/raster_pass.h"

enum {
    WALK_BATCH = 16,
    STRIP_BATCH = 64, /* the whole scene passes through once for each batch */
    CANOPY_COST = 4,  /* crowns take more room than horizons, so in strips their batches are smaller by this */
    TABLE_SLACK = 4096,
    FILLING_SITES = 1 << 20, /* fewer leave a GPU waiting for the slowest beams of each launch */
};

typedef struct {
    const SkyScene *request;
    SkyLight light;
    RasterScene scene;
    RasterPass pass; /* on the host until a run fills in its device arrays */
    Azimuth *dome;
    bool fitted; /* to the bytes that were granted */
} RasterPlan;

static Status make_dome(Arena *arena, const SkyLight *light, bool wants_angles, Azimuth **dome)
{
    TRY(ARENA_NEW(arena, light->dome_azimuths, dome));
    for (int i = 0; i < light->dome_azimuths; i++) {
        Vec3 level = direction_at(2 * PI * i / light->dome_azimuths, 0);
        (*dome)[i] = (Azimuth){level.x, level.y, .lowest = wants_angles ? NO_HORIZON : 0};
    }
    return STATUS_OK;
}

static void describe_pass(const Job *job, bool wants_angles, RasterPlan *plan)
{
    const SkyScene *request = plan->request;
    const SkyLight *light = &plan->light;
    const RasterScene *scene = &plan->scene;
    float lift = isnan(request->lift) ? 0 : (float)request->lift;
    plan->pass = (RasterPass){
        .land = raster_scene_landscape(job, request, scene, wants_angles ? 0.005 : 0.05),
        .source = scene->source,
        .on_surface = scene->on_surface,
        .on_centres = scene->on_centres,
        .tilted = request->orientation == ORIENTATION_SURFACE ||
                  (request->orientation == ORIENTATION_AUTO && light->follows_slope && scene->on_centres && lift == 0),
        .lift = lift,
        .tolerance = scene->tolerance,
        .dome = {.count = light->dome_azimuths,
                 .weighting = light->weighting,
                 .view_weight = light->rays.count ? 0 : 1},
        .suns.count = light->suns.azimuth_count,
        .patches = {.count = (int32_t)light->rays.count, .by_cosine = light->rays.by_cosine},
        .mix = light->mix,
    };
}

/* Rough nanoseconds for each site, on a large GPU. */
static double site_ns(const RasterPlan *plan)
{
    const RasterPass *pass = &plan->pass;
    double horizon = (raster_pass_shares_rays(pass) ? 0.08 : 0.5) * (plan->scene.trees ? 2 : 1);
    return horizon * (pass->dome.count + pass->suns.count) + 0.5 * pass->patches.count +
           0.02 * (plan->light.suns.column_count + pass->mix.sky_count * pass->dome.count) +
           (pass->mix.source_count ? 0.7 * pass->dome.count : 0);
}

/* Fills job->plan for strips of so many rows. */
static Status plan_way(Job *job, RasterPlan *plan, int32_t strip_rows)
{
    const RasterScene *scene = &plan->scene;
    const SkyLight *light = &plan->light;
    RasterPass *pass = &plan->pass;
    pass->strip_rows = strip_rows;
    bool in_strips = strip_rows < scene->source.rows;
    pass->batch = in_strips && !pass->mix.source_count ? STRIP_BATCH : WALK_BATCH;
    pass->batch /= scene->trees && in_strips ? CANOPY_COST : 1;
    SitesQuery query = {
        .request = &plan->request->sites,
        .at = scene->at,
        .dimensions = scene->on_surface ? 0 : 3,
        .sorted = true,
        .with_normals = plan->request->orientation == ORIENTATION_SURFACE,
        .held_bytes = terrain_bytes(&scene->source, strip_rows) + sky_light_bytes(light) +
                      (size_t)(pass->dome.count + pass->suns.count) * sizeof(Azimuth) +
                      (size_t)light->suns.column_count * sizeof(SunColumn) +
                      (size_t)light->suns.entry_count * sizeof(SunEntry) + (size_t)light->rays.count * sizeof(SkyRay) +
                      TABLE_SLACK,
        .site_bytes = raster_pass_site_bytes(pass),
        .setup_ms = 1e-6 * (double)array_count(scene->heights),
        .site_ns = site_ns(plan),
        .largest_chunks = in_strips,
        .least_chunk_sites = job->tuning->has_warps ? FILLING_SITES : 0,
    };
    sky_light_lay_out(light, &query);
    return sites_plan(job, &query);
}

/* Holds the whole scene if `bytes` allow, and else passes it through in strips. */
static Status plan_within(Job *job, RasterPlan *plan, size_t bytes)
{
    const TerrainSource *source = &plan->scene.source;
    if (terrain_rows_within(source, bytes) == source->rows) {
        TRY(plan_way(job, plan, source->rows));
        if (job->plan.full_bytes <= bytes || job->plan.min_bytes <= bytes / 8 * 7)
            return STATUS_OK;
    }
    int32_t least_rows = min_i(RASTER_LEAST_STRIP_ROWS, source->rows);
    TRY(plan_way(job, plan, least_rows));
    size_t strip_bytes = terrain_bytes(source, least_rows) + (bytes - min_size(job->plan.min_bytes, bytes)) / 2;
    return plan_way(job, plan, max_i(terrain_rows_within(source, strip_bytes), least_rows));
}

Status raster_sky_plan(Job *job, const SkyScene *request, const SkyLight *light)
{
    RasterPlan *plan;
    TRY(ARENA_ZEROED(&job->arena, 1, &plan));
    job->prepared = plan;
    plan->light = *light;
    plan->request = request;
    bool wants_angles = light->mix.outputs[SKY_VIEW_HORIZON] == SKY_OUTPUT_HORIZON && job_wants(job, SKY_VIEW_HORIZON);
    TRY(raster_scene_read(job, request, &plan->scene));
    TRY(make_dome(&job->arena, light, wants_angles, &plan->dome));
    describe_pass(job, wants_angles, plan);

    TRY(plan_way(job, plan, min_i(RASTER_LEAST_STRIP_ROWS, plan->scene.source.rows)));
    size_t min_bytes = job->plan.min_bytes;
    TRY(plan_within(job, plan, SIZE_MAX));
    job->plan.min_bytes = min_size(min_bytes, job->plan.min_bytes);
    return STATUS_OK;
}

static Status hold_terrain(Job *job, RasterPlan *plan, RasterPass *pass)
{
    if (pass->strip_rows == pass->source.rows)
        return raster_scene_terrain(job, &plan->scene, &pass->land.terrain);
    TRY(raster_scene_plant(job, &plan->scene, &plan->pass.source));
    pass->source = plan->pass.source;
    return terrain_allocate(job->compute, &pass->source, pass->strip_rows, &pass->land.terrain);
}

Status raster_sky_run(Job *job, Object *result)
{
    RasterPlan *plan = job->prepared;
    if (!plan->fitted) {
        Plan admitted = job->plan;
        TRY(plan_within(job, plan, job->granted_bytes));
        job->plan = admitted;
        plan->fitted = true;
    }
    Compute *compute = job->compute;
    const SkyLight *light = &plan->light;
    RasterPass pass = plan->pass;
    TRY(hold_terrain(job, plan, &pass));
    TRY(sky_light_upload(compute, light, &pass.mix, &pass.bounce));
    TRY(UPLOAD_TABLE(compute, "dome azimuths", plan->dome, pass.dome.count, &pass.dome.azimuths));
    TRY(UPLOAD_TABLE(compute, "sun azimuths", light->suns.azimuths, pass.suns.count, &pass.suns.azimuths));
    TRY(UPLOAD_TABLE(compute, "suns", light->suns.columns, light->suns.column_count, &pass.suns.columns));
    TRY(UPLOAD_TABLE(compute, "suns", light->suns.entries, light->suns.entry_count, &pass.suns.entries));
    TRY(UPLOAD_TABLE(compute, "patches", light->rays.rays, pass.patches.count, &pass.patches.rays));
    TRY(raster_scene_begin_counts(job, &plan->scene, &pass.counts));
    TRY(sites_run(job, &plan->scene.to_cells, raster_pass_chunk, &pass, result));
    return raster_scene_end_counts(job, &plan->scene, pass.counts);
}
