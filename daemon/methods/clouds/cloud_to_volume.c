/* Signed distances near a cloud with normals. */
#include "daemon/engine/job.h"
#include "daemon/methods/clouds/target_tree.h"
#include "kernels/clouds/blend.h"
#include "protocol/methods/clouds.h"

static const double REACH_SIGMAS = 3;

static Status cloud_to_volume_plan(Job *job, const CloudVolumeRequest *request)
{
    TreeRecipe *recipe;
    TRY(ARENA_ZEROED(&job->arena, 1, &recipe));
    job->prepared = recipe;
    recipe->copies = COPIES_KEPT;
    Target *cloud = &recipe->target;
    TRY(target_open(request->cloud, "cloud", NULL, cloud));
    TRY(target_require_normals(cloud, "cloud", "tell inside from outside"));
    TRY(target_check_sites(cloud, request->sites.at.object));
    TRY(target_fit_to_sites(cloud, &request->sites));
    SitesQuery query = {.request = &request->sites,
                        .target_box = cloud->box,
                        .dimensions = (int)cloud->positions->shape[1],
                        .sorted = true,
                        .outputs = {{DTYPE_F32}},
                        .site_ns = 0.1 + 1e-3 * target_points_within(cloud, REACH_SIGMAS * request->sigma)};
    target_tree_plan(job, recipe, &query);
    query.held_bytes += (size_t)cloud->count * sizeof(PointNormal);
    query.setup_bytes = max_size(query.setup_bytes, query.held_bytes + target_normals_bytes(cloud));
    return sites_plan(job, &query);
}

static Status order_normals(Job *job, const Target *cloud, BlendArgs *blend)
{
    OrderNormalsArgs args = {blend->tree};
    TRY(target_normals(job, cloud, &args.given));
    TRY(DEVICE_NEW(job->compute, "ordered normals", args.tree.count, &args.normals));
    LAUNCH(job->compute, order_normals, args.tree.count, &args);
    blend->normals = args.normals;
    return cache_let_go(job, args.given.data);
}

static Status cloud_to_volume_run(Job *job, const CloudVolumeRequest *request, Object *result)
{
    const TreeRecipe *recipe = job->prepared;
    const Target *cloud = &recipe->target;
    double variance = fmin(fmax(pow(request->sigma * cloud->scale, 2), 1e-36), 1e36);
    BlendArgs args = {.radius_squared = (float)(REACH_SIGMAS * REACH_SIGMAS * variance),
                      .falloff = (float)(-M_LOG2E / (2 * variance)),
                      .min_weight = (float)request->min_weight,
                      .unit = 1 / cloud->scale};
    const NearestTree *tree;
    TRY(target_tree(job, recipe, &tree));
    args.tree = *tree;
    TRY(order_normals(job, cloud, &args));
    return SITES_RUN_KERNEL(job, &cloud->to_local, blend_planes, &args, result);
}

COMPUTE_HANDLER(cloud_to_volume, CloudVolumeRequest, INPUTS_ANYWHERE);
