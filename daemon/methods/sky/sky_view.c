/* The share of the sky that each site sees. */
#include "daemon/engine/job.h"
#include "daemon/methods/sky/sky_scene.h"

static const DomeWeighting weightings[] = {
    [WEIGHTING_COSINE] = DOME_COSINE, [WEIGHTING_SOLID_ANGLE] = DOME_SOLID_ANGLE, [WEIGHTING_OVERCAST] = DOME_OVERCAST};

static Status check_outputs(const Job *job, const SkyViewRequest *request, bool is_raster)
{
    if (job_wants(job, SKY_VIEW_HORIZON) && !is_raster)
        return INVALID("`horizon` needs a raster scene; `distance_map` makes one from a mesh");
    for (int output = SKY_VIEW_VISIBLE; output <= SKY_VIEW_HIT_INDEX; output++)
        if (job_wants(job, output) && !request->patches.group.given)
            return INVALID("`%s` has an entry for each patch; give `patches`",
                           job->request.method->outputs[output].name);
    if ((job_wants(job, SKY_VIEW_HIT_DISTANCE) || job_wants(job, SKY_VIEW_HIT_INDEX)) && request->sky.terrain)
        return INVALID("`hit_distance` and `hit_index` know only one scene; ask for them without `terrain`");
    if (job_wants(job, SKY_VIEW_HIT_INDEX) && is_raster && object_site_count(request->sky.scene) > INT32_MAX)
        return INVALID("`hit_index` cannot count more than %d cells; cut the scene into tiles", INT32_MAX);
    return STATUS_OK;
}

static void warn_of_unused_effort(Job *job, const SkyViewRequest *request, const SkyLight *light, bool is_raster)
{
    if (request->azimuths != DEFAULT_AZIMUTHS && !light->dome_azimuths)
        JOB_WARN(job, "`azimuths` was not used: it sets the effort on a raster scene without `patches`.");
    if (request->rays != DEFAULT_SKY_RAYS && (is_raster || request->patches.group.given))
        JOB_WARN(job, "`rays` was not used: it sets the effort on a mesh scene without `patches`.");
}

static Status sky_view_plan(Job *job, const SkyViewRequest *request)
{
    bool is_raster = request->sky.scene->kind == KIND_GRID;
    TRY_FIELD("outputs", check_outputs(job, request, is_raster));
    SkyLight light = {
        .weighting = weightings[request->weighting],
        .mix = {{SKY_OUTPUT_VIEW, SKY_OUTPUT_HORIZON, SKY_OUTPUT_VISIBLE, SKY_OUTPUT_HIT_DISTANCE,
                 SKY_OUTPUT_HIT_INDEX},
                .period_count = 1,
                .view_scale = 1},
        .north = NAN,
    };
    if (request->patches.group.given)
        TRY_FIELD("patches", rays_of_patches(&job->arena, &request->patches, light.weighting, &light.rays));
    else if (!is_raster)
        TRY(rays_spread_evenly(&job->arena, request->rays * (light.weighting == DOME_OVERCAST ? 4 : 1), light.weighting,
                               &light.rays));
    if (light.rays.count == 0 || job_wants(job, SKY_VIEW_HORIZON))
        light.dome_azimuths = (int)request->azimuths;
    if (light.rays.count == 0)
        light.mix.view_scale = 1 / (float)request->azimuths;
    warn_of_unused_effort(job, request, &light, is_raster);
    return sky_scene_plan(job, &request->sky, &light);
}

static Status sky_view_run(Job *job, const SkyViewRequest *request, Object *result)
{
    return sky_scene_run(job, &request->sky, result);
}

COMPUTE_HANDLER(sky_view, SkyViewRequest, INPUTS_ON_HOST);
