#include "daemon/methods/sky/sky_scene.h"

#include "daemon/engine/step.h"
#include "daemon/methods/sky/mesh_sky.h"
#include "daemon/methods/sky/raster_sky.h"

Status sky_scene_plan(Job *job, const SkyScene *request, const SkyLight *light)
{
    if (request->scene->kind == KIND_GRID)
        return raster_sky_plan(job, request, light);
    if (request->canopy)
        return INVALID_FIELD("canopy", "needs a raster scene; put the trees in the mesh, or make it a raster with "
                                       "`distance_map`");
    if (!isnan(request->z_scale) && request->z_scale != 1)
        return INVALID_FIELD("z_scale", "needs a raster scene; `transform` stretches a mesh");
    MeshSky sky = {
        .scene = request->scene,
        .sites = &request->sites,
        .lift = request->lift,
        .max_distance = request->max_distance,
        .tilted = request->orientation == ORIENTATION_SURFACE,
        .rays = light->rays.rays,
        .ray_count = light->rays.count,
        .by_cosine = {[SUM_VIEW] = light->rays.by_cosine, [SUM_DIRECT] = true, [SUM_DIFFUSE] = true},
    };
    memcpy(sky.outputs, light->outputs, sizeof sky.outputs);
    return mesh_sky_plan(job, &sky);
}

/* On a mesh, `{"spacing": s}` stands for samples of its faces. */
static Status run_on_samples(Job *job, const SkyScene *sky, Object *result)
{
    Job *sampling;
    SampleRequest *sample;
    TRY(STEP_NEW(job, sample, &sampling, &sample));
    sample->mesh = sky->scene;
    sample->spacing = sky->sites.at.spacing[0];
    TRY(step_run(sampling, 0));

    union {
        SkyScene sky; /* with which both requests begin */
        SkyViewRequest view;
        SunlightRequest sunlight;
    } on_samples;
    memcpy(&on_samples, sky, job->request.method->request_size);
    on_samples.sky.sites.at = (At){sampling->result, .margin = NAN};
    return step_continue(job, &on_samples, result);
}

Status sky_scene_run(Job *job, const SkyScene *request, Object *result)
{
    if (request->scene->kind == KIND_GRID)
        return raster_sky_run(job, result);
    return request->sites.at.object ? mesh_sky_run(job, result) : run_on_samples(job, request, result);
}
