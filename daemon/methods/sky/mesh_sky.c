#include "daemon/methods/sky/mesh_sky.h"

#include "daemon/methods/rays/sampling.h"
#include "daemon/methods/rays/scene.h"
#include "daemon/methods/rays/vertex_normals.h"
#include "kernels/sky/mesh/sky.h"

#include <float.h>

/* In the tree's frame: several times what rounding can move a site on a face, or the face. */
static const double CLEARANCE = 0x1p-19;

typedef struct {
    MeshSky sky;
    Target scene;
    size_t sample_bytes; /* if the sites are samples that are still to be made */
    bool sites_are_float32;
} SkyPlan;

static Status plan_samples(Job *job, SkyPlan *plan, SitesQuery *query)
{
    const At *at = &plan->sky.sites->at;
    if (at->spacing[0] != at->spacing[1] || at->spacing[0] != at->spacing[2] || !isnan(at->margin))
        return INVALID_FIELD("at",
                             "On a mesh, `spacing` spreads samples over the faces: give one number, and no `margin`.");
    Sampling sampling;
    TRY(sampling_open(plan->sky.scene, "scene", at->spacing[0], &sampling));
    Plan of_samples = generator_plan(job, &sampling.generator);
    query->sites_to_come = of_samples.rows;
    query->setup_bytes = of_samples.min_bytes;
    plan->sample_bytes = of_samples.result_bytes;
    return STATUS_OK;
}

static Status plan_sites(Job *job, SkyPlan *plan, SitesQuery *query)
{
    const At *at = &plan->sky.sites->at;
    if (!at->object && !at->spacing_count)
        return INVALID_FIELD("at", "A mesh's vertices say little about its walls and roofs, so `at` is required: give "
                                   "`{\"spacing\": s}` for samples on the faces, or your own points.");
    if (!at->object)
        return plan_samples(job, plan, query);
    plan->sites_are_float32 = sites_are_float32(plan->sky.sites);
    if (!plan->sky.tilted || object_find(at->object, "normals"))
        return STATUS_OK;
    if (at->object->kind != KIND_MESH)
        return INVALID_FIELD("at", "`orientation: \"surface\"` needs sites with `normals`. Get them from `sample` or "
                                   "`estimate_normals`, or give `{\"spacing\": s}`.");
    return with_vertex_normals(&job->arena, at->object, &query->at);
}

SiteOutput sky_output_layout(SkyOutputKind kind, int64_t ray_count)
{
    switch (kind) {
    case SKY_OUTPUT_VISIBLE:
        return (SiteOutput){DTYPE_U8, divide_up(ray_count, 8)};
    case SKY_OUTPUT_HIT_DISTANCE:
        return (SiteOutput){DTYPE_F32, ray_count};
    case SKY_OUTPUT_HIT_INDEX:
        return (SiteOutput){DTYPE_I32, ray_count};
    default:
        return (SiteOutput){DTYPE_F32};
    }
}

static int64_t fan_count(const MeshSky *sky)
{
    return divide_up(sky->ray_count, FAN_RAYS);
}

Status mesh_sky_plan(Job *job, const MeshSky *sky)
{
    SkyPlan *plan;
    TRY(ARENA_ZEROED(&job->arena, 1, &plan));
    job->prepared = plan;
    plan->sky = *sky;
    TRY(target_open(sky->scene, "scene", NULL, &plan->scene));
    if (sky->ray_count > INT32_MAX - FAN_RAYS)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "%lld directions are too many; give fewer.", (long long)sky->ray_count);

    SitesQuery query = {.request = sky->sites,
                        .dimensions = 3,
                        .sorted = true,
                        .with_normals = true,
                        .held_bytes = (size_t)sky->ray_count * sizeof(AimedRay) + (size_t)fan_count(sky) * sizeof(Fan),
                        .site_bytes = (size_t)fan_count(sky),
                        .site_ns = 1 + 0.1 * (double)sky->ray_count,
                        .least_chunk_sites =
                            job->tuning->has_warps
                                ? job->tuning->sky_fans / max_i64(divide_up(fan_count(sky), BATCH_MOST_FANS), 1)
                                : 0};
    for (int i = 0; i < SITE_MOST_OUTPUTS; i++)
        query.outputs[i] = sky_output_layout(sky->outputs[i].kind, sky->ray_count);
    TRY(plan_sites(job, plan, &query));
    scene_plan(job, &plan->scene, &query);
    TRY(sites_plan(job, &query));
    job->plan.result_bytes += plan->sample_bytes;
    return STATUS_OK;
}

static Status upload_rays(Job *job, const MeshSky *sky, SkyArgs *args)
{
    AimedRay *rays;
    Fan *fans;
    TRY(ARENA_ZEROED(&job->compute->arena, (size_t)args->fan_count, &fans));
    TRY(ARENA_NEW(&job->compute->arena, (size_t)sky->ray_count, &rays));
    for (int64_t i = 0; i < sky->ray_count; i++) {
        Vec3 direction = sky->rays[i].direction;
        Fan *fan = &fans[i / FAN_RAYS];
        fan->x[i % FAN_RAYS] = direction.x;
        fan->y[i % FAN_RAYS] = direction.y;
        fan->z[i % FAN_RAYS] = direction.z;
        rays[i].heading = heading_of(direction);
        memcpy(rays[i].weights, sky->rays[i].weights, sizeof rays[i].weights);
    }
    TRY(compute_upload_new(job->compute, "sky fans", fans, (size_t)args->fan_count * sizeof *fans, &args->fans));
    return compute_upload_new(job->compute, "sky rays", rays, (size_t)sky->ray_count * sizeof *rays, &args->rays);
}

/* Sites in float32 were rounded in the world's coordinates, which may be far coarser than the tree's. */
static double default_lift(const SkyPlan *plan)
{
    DBox box = plan->scene.box;
    double farthest = dvec3_length(dvec3_max(box.high, dvec3_scale(box.low, -1)));
    return fmax(CLEARANCE, plan->sites_are_float32 ? FLT_EPSILON * farthest * plan->scene.scale : 0);
}

/* Long batches share the work on a site's surroundings, but there must be enough of them to fill the device. */
static void cut_into_batches(const Tuning *tuning, SkyArgs *args)
{
    int64_t most =
        max_i64(min_i64(args->chunk.threads * args->fan_count / tuning->filling_sky_fans, BATCH_MOST_FANS), 1);
    args->batch_count = (int32_t)divide_up(args->fan_count, most);
    args->batch_fans = (int32_t)divide_up(args->fan_count, max_i(args->batch_count, 1));
}

/* With very many rays, even the smallest chunk takes too long to wait for a cancel. */
static Status trace_in_turns(Compute *compute, SkyArgs *args)
{
    int64_t items = sky_trace_items(args), turn = compute->tuning->sky_fans;
    Kernel *kernel = args->hit_distances || args->hit_faces ? &kernel_sky_trace_hits : &kernel_sky_trace_open;
    for (args->first_item = 0; args->first_item < items; args->first_item += turn) {
        if (args->first_item > 0) {
            TRY(compute_wait(compute));
            TRY(compute_progress(compute, (double)args->first_item / (double)items));
        }
        compute_launch(compute, kernel, args, min_i64(turn, items - args->first_item));
    }
    return STATUS_OK;
}

static Status trace_chunk(Compute *compute, const SiteChunk *chunk, const void *context)
{
    SkyArgs args = *(const SkyArgs *)context;
    args.chunk = *chunk;
    for (int i = 0; i < SITE_MOST_OUTPUTS; i++) {
        if (args.outputs[i].kind == SKY_OUTPUT_HIT_DISTANCE)
            args.hit_distances = chunk->outputs[i];
        if (args.outputs[i].kind == SKY_OUTPUT_HIT_INDEX)
            args.hit_faces = chunk->outputs[i];
    }
    TRY(DEVICE_NEW(compute, "open rays", chunk->count * args.fan_count, &args.open));
    cut_into_batches(compute->tuning, &args);
    compute_stage(compute, "rays");
    TRY(trace_in_turns(compute, &args));
    compute_stage(compute, "sums");
    LAUNCH(compute, sky_sum, chunk->threads, &args);
    return STATUS_OK;
}

Status mesh_sky_run(Job *job, Object *result)
{
    SkyPlan *plan = job->prepared;
    const MeshSky *sky = &plan->sky;

    /* A site with no normal is lifted straight up, which does not clear a wall that it is on. */
    double scale = plan->scene.scale;
    SkyArgs args = {.ray_count = (int32_t)sky->ray_count,
                    .fan_count = (int32_t)fan_count(sky),
                    .lift = isnan(sky->lift) ? default_lift(plan) : sky->lift * scale,
                    .blind_distance = isnan(sky->lift) ? (float)default_lift(plan) / 2 : 0,
                    .max_distance = isnan(sky->max_distance) ? INFINITY : (float)(sky->max_distance * scale),
                    .world_per_unit = 1 / scale,
                    .tilted = sky->tilted};
    memcpy(args.by_cosine, sky->by_cosine, sizeof args.by_cosine);
    memcpy(args.outputs, sky->outputs, sizeof args.outputs);
    TRY(scene_tree(job, &plan->scene, &args.tree));
    TRY(upload_rays(job, sky, &args));
    TRY(sites_run(job, &plan->scene.to_local, trace_chunk, &args, result));
    compute_free(job->compute, args.rays);
    compute_free(job->compute, args.fans);
    return STATUS_OK;
}
