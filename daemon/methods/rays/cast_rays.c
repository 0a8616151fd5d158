/* The first face along a ray from each site. */
#include "daemon/engine/job.h"
#include "daemon/methods/rays/scene.h"
#include "daemon/methods/rays/view.h"
#include "protocol/methods/rays.h"

typedef struct {
    Target scene;
    CastArgs args;
    double min_distance;
} CastPlan;

static Status check_direction_count(const Job *job, const Array *directions)
{
    int64_t sites = object_site_count(sites_object(job));
    if (directions->rank == 2 && directions->shape[0] != sites)
        return INVALID_FIELD("directions", "There are %lld for %lld sites; give one for each site, or one [3] for all.",
                             (long long)directions->shape[0], (long long)sites);
    return STATUS_OK;
}

static Status cast_rays_plan(Job *job, const CastRaysRequest *request)
{
    CastPlan *plan;
    TRY(ARENA_ZEROED(&job->arena, 1, &plan));
    job->prepared = plan;
    TRY(target_open(request->scene, "scene", NULL, &plan->scene));
    plan->min_distance = isnan(request->min_distance) ? 0 : request->min_distance;
    plan->args.touch =
        isnan(request->min_distance) ? scene_touch(&plan->scene, sites_are_float32(&request->sites)) : -1;
    TRY(scene_check_limits(plan->min_distance, request->max_distance));
    bool one_direction = request->directions.rank == 1;
    if (one_direction)
        TRY(direction_from_field(&request->directions, "directions", &plan->args.direction));
    plan->args.direction_dtype = request->directions.dtype;
    plan->args.hit_is_double = plan->scene.positions->dtype != DTYPE_F32 || !sites_are_float32(&request->sites);

    SitesQuery query = {.request = &request->sites,
                        .dimensions = 3,
                        .sorted = true,
                        .inputs = {one_direction ? NULL : &request->directions},
                        .outputs = {[CAST_DISTANCE] = {DTYPE_F32},
                                    [CAST_HIT] = {plan->args.hit_is_double ? DTYPE_F64 : DTYPE_F32, 3},
                                    [CAST_INDEX] = {DTYPE_I32},
                                    [CAST_WEIGHTS] = {DTYPE_F32, 3},
                                    [CAST_NORMAL] = {DTYPE_F32, 3}},
                        .site_ns = 1};
    scene_plan(job, &plan->scene, &query);
    TRY(sites_plan(job, &query));
    return check_direction_count(job, &request->directions);
}

static Status cast_rays_run(Job *job, const CastRaysRequest *request, Object *result)
{
    CastPlan *plan = job->prepared;
    TRY(scene_for_casting(job, &plan->scene, plan->min_distance, request->max_distance, &plan->args.scene));
    return SITES_RUN_KERNEL(job, &plan->scene.to_local, cast_from_sites, &plan->args, result);
}

COMPUTE_HANDLER(cast_rays, CastRaysRequest, INPUTS_ANYWHERE);
