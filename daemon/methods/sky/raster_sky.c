#include "daemon/methods/sky/raster_sky.h"

#include "daemon/engine/cache.h"
#include "daemon/methods/sky/mesh_sky.h"
#include "daemon/methods/sky/raster_scene.h"
#include "kernels/sky/raster_pass.h"

enum {
    SWEEP_LEAST_CELLS = 1 << 21, /* below this, exact horizons are quick enough */
    SWEEP_LEAST_SIDE = 256,      /* fewer lines than this leave a GPU idle */
    SWEEP_LEAST_AZIMUTHS = 16,
    SWEEP_MOST_PARTS = 16, /* each part sweeps the whole scene */
    SWEEP_MOST_BATCH = 32,
    SWEEP_ENOUGH_LINES = 1 << 18, /* to fill a GPU */
    SWEEP_LEAST_BATCH = 4,
    WALK_BATCH = 16,
    STRIP_BATCH = 64, /* the whole scene passes through once for each batch */
    CANOPY_COST = 4,  /* crowns take more room than horizons, so their batches are smaller by this */
    TABLE_SLACK = 2048,
};

typedef struct {
    const SkyScene *request;
    SkyLight light;
    RasterScene scene;
    RasterPass pass; /* on the host until a run fills in its device arrays */
    Azimuth *dome;
    bool fitted; /* to the bytes that were granted */
} RasterPlan;

static Status make_dome(Arena *arena, const SkyLight *light, Azimuth **dome)
{
    TRY(ARENA_NEW(arena, light->dome_azimuths, dome));
    for (int i = 0; i < light->dome_azimuths; i++) {
        Vec3 level = direction_at(2 * PI * i / light->dome_azimuths, 0);
        (*dome)[i] = (Azimuth){level.x, level.y, .lowest = light->wants_angles ? NO_HORIZON : 0};
    }
    return STATUS_OK;
}

static void add_headings(const Metric *metric, Azimuth *azimuths, int count)
{
    for (int i = 0; i < count; i++)
        azimuths[i].heading = heading_of(metric, azimuths[i].east, azimuths[i].north);
}

/* How far the ground falls below the horizontal, over the square of the distance. It is left out where it lowers no
 * horizon by an angle that matters, which lets observers share their rays. */
static float curvature_drop(const Job *job, const RasterPlan *plan)
{
    double drop = 0.5 / frame_earth_radius(job_frame(job));
    double reach = fmin(plan->request->max_distance, plan->scene.diagonal);
    double least_degrees = plan->light.wants_angles ? 0.005 : 0.05;
    return drop * reach > least_degrees * RADIANS_PER_DEGREE ? (float)drop : 0;
}

static void describe_pass(const Job *job, RasterPlan *plan)
{
    const SkyScene *request = plan->request;
    const SkyLight *light = &plan->light;
    const RasterScene *scene = &plan->scene;
    plan->pass = (RasterPass){
        .sky = {.metric = scene->metric,
                .is_mirrored = scene->is_mirrored,
                .drop = curvature_drop(job, plan),
                .max_distance = isnan(request->max_distance) ? INFINITY : (float)request->max_distance,
                .trunk_share = (float)request->trunk_share,
                .transmissivity = (float)request->transmissivity},
        .source = scene->source,
        .on_surface = scene->on_surface,
        .on_centres = scene->on_centres,
        .tilted = request->orientation == ORIENTATION_SURFACE,
        .lift = isnan(request->lift) ? 0 : (float)request->lift,
        .dome = {.count = light->dome_azimuths,
                 .by_cosine = light->by_cosine,
                 .view_weight = light->rays.count ? 0 : 1,
                 .band_weight = (float)(light->horizon_band * PI / max_i(light->dome_azimuths, 1)),
                 .angle_output = light->wants_angles ? SKY_VIEW_HORIZON : -1},
        .suns.count = light->suns.azimuth_count,
        .patches = {.count = (int32_t)light->rays.count, .by_cosine = light->rays.by_cosine},
    };
    /* Observers that walk alone anyway follow the scale too, so tiles of a wide scene agree with the whole. */
    if (scene->wide_metric.changes && (scene->scale_changes || plan->pass.sky.drop > 0))
        plan->pass.sky.metric = scene->wide_metric;
    memcpy(plan->pass.outputs, light->outputs, sizeof light->outputs);
}

/* On the CPU, exact horizons are nearly as fast. */
static bool can_sweep(const Job *job, const RasterPlan *plan)
{
    const RasterScene *scene = &plan->scene;
    const Parts *parts = &job->request.options.parts;
    int64_t rows = scene->source.rows;
    return job->tuning->has_warps && scene->own_cells && raster_pass_shares_rays(&plan->pass) && !scene->trees &&
           scene->metric.latitude_per_row == 0 && isnan(plan->request->max_distance) && !plan->light.wants_angles &&
           plan->pass.dome.count + plan->pass.suns.count >= SWEEP_LEAST_AZIMUTHS &&
           rows * scene->source.columns >= SWEEP_LEAST_CELLS &&
           min_i64(rows, scene->source.columns) >= SWEEP_LEAST_SIDE &&
           (!parts->group.given || (parts->size - parts->overlap) * SWEEP_MOST_PARTS >= rows);
}

/* Fills job->plan for one way of working. A `sweep_batch` of 0 finds exact horizons. */
static Status plan_way(Job *job, RasterPlan *plan, int32_t strip_rows, int sweep_batch)
{
    const RasterScene *scene = &plan->scene;
    const SkyLight *light = &plan->light;
    RasterPass *pass = &plan->pass;
    pass->strip_rows = strip_rows;
    bool in_strips = strip_rows < scene->source.rows;
    int exact_batch = (in_strips ? STRIP_BATCH : WALK_BATCH) / (scene->trees ? CANOPY_COST : 1);
    pass->batch = sweep_batch ? sweep_batch : exact_batch;
    pass->sweeps = sweep_batch > 0;

    double rays = (double)(pass->dome.count + pass->suns.count + pass->patches.count);
    SitesQuery query = {
        .request = &plan->request->sites,
        .at = scene->at,
        .dimensions = scene->on_surface ? 0 : 3,
        .sorted = true,
        .with_normals = pass->tilted,
        .held_bytes = terrain_bytes(&scene->source, strip_rows) +
                      (sweep_batch ? terrain_transposed_bytes(&scene->source) : 0) +
                      (size_t)(pass->dome.count + pass->suns.count) * sizeof(Azimuth) +
                      (size_t)light->suns.entry_count * sizeof(SunEntry) + (size_t)light->rays.count * sizeof(SkyRay) +
                      TABLE_SLACK,
        .site_bytes = raster_pass_site_bytes(pass),
        .setup_ms = 1e-6 * (double)array_count(scene->heights),
        .site_ns = rays * (sweep_batch                                                              ? 0.02
                           : raster_pass_shares_rays(pass) && !scene->trees && !pass->patches.count ? 0.05
                                                                                                    : 0.5),
        .largest_chunks = sweep_batch || in_strips,
    };
    for (int i = 0; i < SITE_MOST_OUTPUTS; i++)
        query.outputs[i] = sky_output_layout(light->outputs[i].kind, light->rays.count);
    if (light->wants_angles)
        query.outputs[SKY_VIEW_HORIZON].channels = light->dome_azimuths;
    return sites_plan(job, &query);
}

/* The fastest way that `bytes` allow: sweeping, else holding the whole scene, else passing it through in strips. */
static Status plan_within(Job *job, RasterPlan *plan, size_t bytes)
{
    const TerrainSource *source = &plan->scene.source;
    if (terrain_rows_within(source, bytes) == source->rows) {
        int enough = (int)divide_up(SWEEP_ENOUGH_LINES, min_i(source->columns, source->rows));
        for (int batch = min_i(enough, SWEEP_MOST_BATCH); can_sweep(job, plan) && batch >= SWEEP_LEAST_BATCH;
             batch /= 2) {
            TRY(plan_way(job, plan, source->rows, batch));
            if (job->plan.full_bytes <= bytes)
                return STATUS_OK;
        }
        TRY(plan_way(job, plan, source->rows, 0));
        if (job->plan.full_bytes <= bytes || job->plan.min_bytes <= bytes / 8 * 7)
            return STATUS_OK;
    }
    int32_t least_rows = min_i(RASTER_LEAST_STRIP_ROWS, source->rows);
    TRY(plan_way(job, plan, least_rows, 0));
    size_t strip_bytes = terrain_bytes(source, least_rows) + (bytes - min_size(job->plan.min_bytes, bytes)) / 2;
    return plan_way(job, plan, max_i(terrain_rows_within(source, strip_bytes), least_rows), 0);
}

Status raster_sky_plan(Job *job, const SkyScene *request, const SkyLight *light)
{
    RasterPlan *plan;
    TRY(ARENA_ZEROED(&job->arena, 1, &plan));
    job->prepared = plan;
    plan->request = request;
    plan->light = *light;
    TRY(raster_scene_read(job, request, &plan->scene));
    TRY(make_dome(&job->arena, light, &plan->dome));
    add_headings(&plan->scene.metric, plan->dome, light->dome_azimuths);
    add_headings(&plan->scene.metric, light->suns.azimuths, light->suns.azimuth_count);
    describe_pass(job, plan);

    TRY(plan_way(job, plan, min_i(RASTER_LEAST_STRIP_ROWS, plan->scene.source.rows), 0));
    size_t min_bytes = job->plan.min_bytes;
    TRY(plan_within(job, plan, SIZE_MAX));
    job->plan.min_bytes = min_bytes;
    return STATUS_OK;
}

static Status build_terrain(Job *job, const void *context, void *terrain)
{
    const TerrainSource *source = context;
    compute_stage(job->compute, "terrain");
    TRY(terrain_allocate(job->compute, source, source->rows, terrain));
    return terrain_load(job->compute, source, 0, source->rows, terrain);
}

static Status build_transposed(Job *job, const void *terrain, void *transposed)
{
    return terrain_transpose(job->compute, terrain, transposed);
}

static Status hold_terrain(Job *job, const RasterScene *scene, RasterPass *pass)
{
    if (pass->strip_rows < scene->source.rows)
        return terrain_allocate(job->compute, &scene->source, pass->strip_rows, &pass->sky.terrain);
    const double parameters[] = {scene->source.z_scale, scene->source.tree_scale, scene->source.columns};
    CacheKey key = {"terrain", {scene->heights, scene->trees}, parameters, sizeof parameters};
    const Terrain *terrain;
    TRY(cache_derive(job, &key, sizeof *terrain, build_terrain, &scene->source, &terrain));
    pass->sky.terrain = *terrain;
    if (pass->sweeps) {
        float *const *transposed;
        key.name = "transposed terrain";
        TRY(cache_derive(job, &key, sizeof *transposed, build_transposed, terrain, &transposed));
        pass->transposed_heights = *transposed;
    }
    return STATUS_OK;
}

#define UPLOAD_TABLE(compute, name, host, count, pointer) \
    ((count) ? compute_upload_new(compute, name, host, (size_t)(count) * sizeof *(host), pointer) : STATUS_OK)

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
    TRY(hold_terrain(job, &plan->scene, &pass));
    TRY(UPLOAD_TABLE(compute, "dome azimuths", plan->dome, pass.dome.count, &pass.dome.azimuths));
    TRY(UPLOAD_TABLE(compute, "sun azimuths", light->suns.azimuths, pass.suns.count, &pass.suns.azimuths));
    TRY(UPLOAD_TABLE(compute, "suns", light->suns.entries, light->suns.entry_count, &pass.suns.entries));
    TRY(UPLOAD_TABLE(compute, "patches", light->rays.rays, pass.patches.count, &pass.patches.rays));
    return sites_run(job, &plan->scene.to_cells, raster_pass_chunk, &pass, result);
}
