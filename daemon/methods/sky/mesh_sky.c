#include "daemon/methods/sky/mesh_sky.h"

#include "daemon/engine/placement.h"
#include "daemon/methods/rays/sampling.h"
#include "daemon/methods/rays/scene.h"
#include "daemon/methods/sky/raster_scene.h"
#include "kernels/sky/light_sums.h"

#include <float.h>

/* In the tree's frame: several times what rounding can move a site on a face, or the face. */
static const double CLEARANCE = 0x1p-19;

/* How far behind a face a site may lie and still be on it: in metres, and as a share of the scene's diagonal. */
static const double MOST_DEPTH_METRES = 0.02, MOST_DEPTH_SHARE = 1e-3;

static const double LEAST_DROP_DEGREES = 0.05;

enum { TABLE_SLACK = 4096 };

typedef struct {
    const SkyScene *request;
    SkyLight light;
    Target scene;
    RasterScene terrain;
    size_t sample_bytes; /* if the sites are samples that are still to be made */
    bool sites_are_float32;
} SkyPlan;

/* What every chunk of a run is given. */
typedef struct {
    MeshSkyArgs args;
    LightMix mix;
    PlaceArgs placing; /* on the terrain, if that has any heights */
} SkyRun;

static Status plan_samples(Job *job, SkyPlan *plan, SitesQuery *query)
{
    const At *at = &plan->request->sites.at;
    if (at->spacing[0] != at->spacing[1] || at->spacing[0] != at->spacing[2] || !isnan(at->margin))
        return INVALID_FIELD("at",
                             "On a mesh, `spacing` spreads samples over the faces: give one number, and no `margin`.");
    Sampling sampling;
    TRY(sampling_open(plan->request->scene, "scene", at->spacing[0], &sampling));
    Plan of_samples = generator_plan(job, &sampling.generator);
    query->sites_to_come = of_samples.rows;
    query->setup_bytes = of_samples.min_bytes;
    plan->sample_bytes = of_samples.result_bytes;
    return STATUS_OK;
}

static Status plan_sites(Job *job, SkyPlan *plan, SitesQuery *query)
{
    const At *at = &plan->request->sites.at;
    if (!at->object && !at->spacing_count)
        return INVALID_FIELD("at", "A mesh's vertices say little about its walls and roofs, so `at` is required: give "
                                   "`{\"spacing\": s}` for samples on the faces, or your own points.");
    if (!at->object)
        return plan_samples(job, plan, query);
    plan->sites_are_float32 = sites_are_float32(&plan->request->sites);
    if (plan->request->orientation == ORIENTATION_SURFACE && !object_find(at->object, "normals"))
        return INVALID_FIELD("at",
                             "`orientation: \"surface\"` needs sites with `normals`, or with `tilt` and `azimuth`. "
                             "Get normals from `sample` or `estimate_normals`, or give `{\"spacing\": s}`.");
    return STATUS_OK;
}

static int64_t fan_count(const SkyLight *light)
{
    return divide_up(light->rays.count, FAN_RAYS);
}

static Status plan_terrain(Job *job, SkyPlan *plan, SitesQuery *query)
{
    const TerrainSource *source = &plan->terrain.source;
    TRY(raster_scene_read(job, plan->request, &plan->terrain));
    if (terrain_rows_within(source, SIZE_MAX) < source->rows)
        TRY_FIELD("terrain", FAIL(STATUS_RESOURCE_EXHAUSTED, "has too many cells; `crop` or `resample` it"));
    query->held_bytes += terrain_bytes(source, source->rows);
    query->site_bytes += sizeof(Observer) + (source->trees ? (size_t)fan_count(&plan->light) : 0);
    query->site_ns *= 3;
    return STATUS_OK;
}

Status mesh_sky_plan(Job *job, const SkyScene *request, const SkyLight *light)
{
    SkyPlan *plan;
    TRY(ARENA_ZEROED(&job->arena, 1, &plan));
    job->prepared = plan;
    plan->request = request;
    plan->light = *light;
    TRY(target_open(request->scene, "scene", NULL, &plan->scene));
    int64_t rays = light->rays.count, fans = fan_count(light), batches = max_i64(divide_up(fans, BATCH_MOST_FANS), 1);
    SitesQuery query = {.request = &request->sites,
                        .dimensions = 3,
                        .sorted = true,
                        .with_normals = true,
                        .held_bytes = (size_t)rays * sizeof(AimedRay) + (size_t)fans * sizeof(Fan) +
                                      sky_light_bytes(light) + (size_t)light->ray_suns.count * sizeof(RaySun) +
                                      (size_t)(light->mix.period_count + 1) * sizeof(int32_t) + TABLE_SLACK,
                        .site_bytes = (size_t)fans + sizeof(float) + light_sums_site_bytes(&light->mix),
                        .site_ns = 1 + 0.1 * (double)rays + 0.01 * light->ray_suns.count +
                                   (light->mix.source_count ? 0.2 * (double)DEFAULT_SKY_RAYS : 0),
                        .least_chunk_sites = job->tuning->has_warps ? job->tuning->sky_fans / batches : 0};
    sky_light_lay_out(light, &query);
    TRY(plan_sites(job, plan, &query));
    if (request->terrain)
        TRY(plan_terrain(job, plan, &query));
    scene_plan(job, &plan->scene, &query);
    TRY(sites_plan(job, &query));
    job->plan.result_bytes += plan->sample_bytes;
    return STATUS_OK;
}

static Status upload_rays(Job *job, const SkyRays *given, MeshSkyArgs *args)
{
    AimedRay *rays;
    Fan *fans;
    TRY(ARENA_ZEROED(&job->compute->arena, (size_t)args->fan_count, &fans));
    TRY(ARENA_NEW(&job->compute->arena, (size_t)given->count, &rays));
    for (int64_t i = 0; i < given->count; i++) {
        Vec3 direction = given->rays[i].direction;
        Fan *fan = &fans[i / FAN_RAYS];
        fan->x[i % FAN_RAYS] = direction.x;
        fan->y[i % FAN_RAYS] = direction.y;
        fan->z[i % FAN_RAYS] = direction.z;
        rays[i] = (AimedRay){heading_of(direction), given->rays[i].weight};
    }
    TRY(compute_upload_new(job->compute, "sky fans", fans, (size_t)args->fan_count * sizeof *fans, &args->fans));
    return compute_upload_new(job->compute, "sky rays", rays, (size_t)given->count * sizeof *rays, &args->rays);
}

/* Sites in float32 were rounded in the world's coordinates, which may be far coarser than the tree's. */
static double default_lift(const SkyPlan *plan)
{
    DBox box = plan->scene.box;
    double farthest = dvec3_length(dvec3_max(box.high, dvec3_scale(box.low, -1)));
    return fmax(CLEARANCE, plan->sites_are_float32 ? FLT_EPSILON * farthest * plan->scene.scale : 0);
}

static float most_depth(const Job *job, const SkyPlan *plan)
{
    if (!isnan(plan->request->lift) || plan->request->orientation != ORIENTATION_SURFACE)
        return 0;
    double unit = job_frame(job)->unit ? job_frame(job)->unit : 1, diagonal = dvec3_length(dbox_size(plan->scene.box));
    return (float)(fmin(MOST_DEPTH_METRES / unit, MOST_DEPTH_SHARE * diagonal) * plan->scene.scale);
}

static Status find_depths(Compute *compute, MeshSkyArgs *args)
{
    TRY(DEVICE_NEW(compute, "depths", args->chunk.count, &args->depths));
    compute_fill(compute, args->depths, 0, (size_t)args->chunk.count * sizeof *args->depths);
    LAUNCH(compute, sky_find_depths, args->chunk.threads, args);
    return STATUS_OK;
}

/* Long batches share the work on a site's surroundings, but there must be enough of them to fill the device. */
static void cut_into_batches(const Tuning *tuning, MeshSkyArgs *args)
{
    int64_t most =
        max_i64(min_i64(args->chunk.threads * args->fan_count / tuning->filling_sky_fans, BATCH_MOST_FANS), 1);
    args->batch_count = (int32_t)divide_up(args->fan_count, most);
    args->batch_fans = (int32_t)divide_up(args->fan_count, max_i(args->batch_count, 1));
}

/* With very many rays, even the smallest chunk takes too long to wait for a cancel. */
static Status trace_in_turns(Compute *compute, Kernel *kernel, int32_t batches, MeshSkyArgs *args)
{
    int64_t items = sky_items(args, batches), turn = compute->tuning->sky_fans;
    for (args->first_item = 0; args->first_item < items; args->first_item += turn) {
        if (args->first_item > 0) {
            TRY(compute_wait(compute));
            TRY(compute_progress(compute, (double)args->first_item / (double)items));
        }
        compute_launch(compute, kernel, args, min_i64(turn, items - args->first_item));
    }
    return STATUS_OK;
}

static Status shade_by_terrain(Compute *compute, PlaceArgs placing, MeshSkyArgs *args)
{
    const SiteChunk *chunk = &args->chunk;
    TRY(DEVICE_NEW(compute, "observers", chunk->count, &args->on_terrain));
    if (args->land.terrain.trees)
        TRY(DEVICE_NEW(compute, "dimmed rays", chunk->count * args->fan_count, &args->dimmed));
    placing.sky = (SkyChunk){*chunk, args->land, args->on_terrain, .sums = args->sums};
    placing.sky.chunk.to_local = affine_compose(&args->to_cells, &chunk->to_local);
    compute_stage(compute, "terrain rays");
    LAUNCH(compute, place_observers, chunk->threads, &placing);
    return trace_in_turns(compute, &kernel_sky_trace_terrain, args->batch_count, args);
}

static Status gather_bounce(Compute *compute, MeshSkyArgs *args)
{
    compute_stage(compute, "bounce");
    return trace_in_turns(compute, args->on_terrain ? &kernel_bounce_on_both : &kernel_bounce_on_mesh,
                          sky_path_batches(args), args);
}

static Status trace_chunk(Compute *compute, const SiteChunk *chunk, const void *context)
{
    const SkyRun *run = context;
    const LightMix *mix = &run->mix;
    MeshSkyArgs args = run->args;
    args.chunk = *chunk;
    args.skies = mix->sky_tables;
    args.visible = light_output(mix, chunk, SKY_OUTPUT_VISIBLE);
    args.hit_distances = light_output(mix, chunk, SKY_OUTPUT_HIT_DISTANCE);
    args.hit_faces = light_output(mix, chunk, SKY_OUTPUT_HIT_INDEX);
    TRY(DEVICE_NEW(compute, "open rays", chunk->count * args.fan_count, &args.open));
    TRY(light_sums_begin(compute, mix, chunk, &args.sums));
    cut_into_batches(compute->tuning, &args);
    compute_stage(compute, "rays");
    if (args.most_depth > 0)
        TRY(find_depths(compute, &args));
    bool wants_hits = args.hit_distances || args.hit_faces;
    if (!wants_hits)
        TRY(trace_in_turns(compute, &kernel_sky_trace_open, args.batch_count, &args));
    args.only_curved = !wants_hits;
    if (wants_hits || args.drop > 0)
        TRY(trace_in_turns(compute, &kernel_sky_trace_hits, args.batch_count, &args));
    if (args.land.terrain.heights)
        TRY(shade_by_terrain(compute, run->placing, &args));
    compute_stage(compute, "sums");
    LAUNCH(compute, sky_sum_dome, chunk->threads, &args);
    if (mix->sky_count)
        LAUNCH(compute, sky_sum_skies, chunk->threads * mix->sky_count, &args);
    if (mix->has_suns)
        LAUNCH(compute, sky_sum_suns, chunk->threads * mix->period_count, &args);
    if (mix->source_count)
        TRY(gather_bounce(compute, &args));
    light_sums_finish(compute, mix, chunk, args.sums);
    return STATUS_OK;
}

/* In the tree's frame. As on a raster, it is left out where it lowers no horizon by much. */
static float earth_drop(const Job *job, const SkyPlan *plan)
{
    DBox sites;
    double drop = 0.5 / frame_earth_radius(job_frame(job));
    if (drop == 0 || object_bounds(plan->request->sites.at.object, &sites) != STATUS_OK)
        return 0;
    double reach = fmin(plan->request->max_distance, dvec3_length(dbox_size(dbox_union(plan->scene.box, sites))));
    return drop * reach > LEAST_DROP_DEGREES * RADIANS_PER_DEGREE ? (float)(drop / plan->scene.scale) : 0;
}

static Status hold_terrain(Job *job, const SkyPlan *plan, SkyRun *run)
{
    const SkyScene *request = plan->request;
    run->args.land = raster_scene_landscape(job, request, &plan->terrain, LEAST_DROP_DEGREES);
    run->args.to_cells = affine_compose(&plan->terrain.to_cells, &plan->scene.to_world);
    run->args.from_cells = affine_inverse(&run->args.to_cells);
    run->placing = (PlaceArgs){.first_row = INT32_MIN,
                               .end_row = INT32_MAX,
                               .lift = isnan(request->lift) ? 0 : (float)request->lift,
                               .tolerance = plan->terrain.tolerance};
    TRY(raster_scene_terrain(job, &plan->terrain, &run->args.land.terrain));
    return raster_scene_begin_counts(job, &plan->terrain, &run->placing.counts);
}

Status mesh_sky_run(Job *job, Object *result)
{
    SkyPlan *plan = job->prepared;
    const SkyScene *request = plan->request;
    const SkyLight *light = &plan->light;
    const RaySuns *suns = &light->ray_suns;

    /* A site with no normal is lifted straight up, which does not clear a wall that it is on. */
    double scale = plan->scene.scale;
    SkyRun run = {{.ray_count = (int32_t)light->rays.count,
                   .fan_count = (int32_t)fan_count(light),
                   .lift = isnan(request->lift) ? default_lift(plan) : request->lift * scale,
                   .blind_distance = isnan(request->lift) ? (float)default_lift(plan) / 2 : 0,
                   .max_distance = isnan(request->max_distance) ? INFINITY : (float)(request->max_distance * scale),
                   .most_depth = most_depth(job, plan),
                   .world_per_unit = 1 / scale,
                   .tilted = request->orientation == ORIENTATION_SURFACE,
                   .by_cosine = light->rays.by_cosine,
                   .first_dome_ray = suns->ray_count,
                   .drop = earth_drop(job, plan),
                   .top = (float)affine_point(&plan->scene.to_local, plan->scene.box.high).z}};
    MeshSkyArgs *args = &run.args;
    TRY(scene_tree(job, &plan->scene, &args->tree));
    if (request->terrain)
        TRY(hold_terrain(job, plan, &run));
    TRY(upload_rays(job, &light->rays, args));
    TRY(sky_light_upload(job->compute, light, &run.mix, &args->bounce));
    TRY(UPLOAD_TABLE(job->compute, "suns", suns->suns, suns->count, &args->suns));
    TRY(UPLOAD_TABLE(job->compute, "suns", suns->starts, suns->count ? run.mix.period_count + 1 : 0,
                     &args->sun_starts));
    TRY(sites_run(job, &plan->scene.to_local, trace_chunk, &run, result));
    return raster_scene_end_counts(job, &plan->terrain, run.placing.counts);
}
