/* A cloud's normals, from each point's neighbours. */
#include "daemon/engine/job.h"
#include "daemon/methods/clouds/target_tree.h"
#include "protocol/methods/clouds.h"

typedef struct {
    SitesRequest sites;
    NormalsRecipe recipe;
} Prepared;

static Status plan_normals(const Job *job, const NormalsRequest *request, NormalsRecipe *recipe, SitesQuery *query)
{
    Target *cloud = &recipe->tree.target;
    TRY(target_open(request->cloud, "cloud", NULL, cloud));
    if (cloud->count < recipe->options.dimensions)
        return INVALID_FIELD("cloud", "has too few points to fit a plane to; give at least %d",
                             recipe->options.dimensions);
    if (array_given(&request->viewpoint)) {
        if (request->viewpoint.shape[0] != recipe->options.dimensions)
            return INVALID_FIELD("viewpoint", "must have %d coordinates, as the points do", recipe->options.dimensions);
        DVec3 viewpoint =
            positions_get((Positions){array_data(&request->viewpoint), true, recipe->options.dimensions}, 0);
        recipe->options.viewpoint = vec3_from(clamp_far_point(affine_point(&cloud->to_local, viewpoint)));
        recipe->options.facing = FACING_VIEWPOINT;
    }
    cloud_normals_plan(job, recipe, query);
    return STATUS_OK;
}

static Status estimate_normals_plan(Job *job, const NormalsRequest *request)
{
    Prepared *prepared;
    TRY(ARENA_NEW(&job->arena, 1, &prepared));
    job->prepared = prepared;
    int dimensions = (int)object_positions(request->cloud)->shape[1];
    *prepared = (Prepared){
        .sites.at.object = request->cloud,
        .recipe = {.tree.copies = COPIES_KEPT,
                   .options = {.up = up_of(request->cloud),
                               .facing = FACING_OUTWARD,
                               .neighbors = (int)request->neighbors,
                               .dimensions = dimensions}},
    };
    SitesQuery query = {.request = &prepared->sites, .outputs = {{DTYPE_F32, dimensions}}, .site_ns = 0.01};
    if (object_site_count(request->cloud) > 0)
        TRY(plan_normals(job, request, &prepared->recipe, &query));
    return sites_plan(job, &query);
}

static Status estimate_normals_run(Job *job, const NormalsRequest *request, Object *result)
{
    const Prepared *prepared = job->prepared;
    CopyNormalsArgs args = {.dimensions = prepared->recipe.options.dimensions};
    if (object_site_count(request->cloud) > 0)
        TRY(cloud_normals(job, &prepared->recipe, &args.normals));
    Affine unmoved = affine_identity();
    compute_progress_span(job->compute, 0.9, 1);
    return SITES_RUN_KERNEL(job, &unmoved, copy_normals, &args, result);
}

COMPUTE_HANDLER(estimate_normals, NormalsRequest, INPUTS_ANYWHERE);
