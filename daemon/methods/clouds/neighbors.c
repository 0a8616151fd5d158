/* The k nearest points of a cloud. */
#include "kernels/clouds/neighbors.h"

#include "daemon/engine/job.h"
#include "daemon/methods/clouds/target_tree.h"
#include "protocol/methods/clouds.h"

static Status neighbors_plan(Job *job, const NeighborsRequest *request)
{
    TreeRecipe *recipe;
    TRY(ARENA_ZEROED(&job->arena, 1, &recipe));
    job->prepared = recipe;
    recipe->copies = COPIES_KEPT;
    Target *target = &recipe->target;
    const Object *cloud;
    TRY(object_as_cloud(&job->arena, request->target, &cloud));
    TRY(target_open(cloud, "target", NULL, target));
    TRY(target_check_sites(target, request->sites.at.object));
    TRY(target_fit_to_sites(target, &request->sites));
    if (!job->request.options.outputs)
        job->request.outputs = 1u << NEIGHBORS_INDEX | 1u << NEIGHBORS_DISTANCE;

    SitesQuery query = {
        .request = &request->sites,
        .target_box = target->box,
        .dimensions = (int)target->positions->shape[1],
        .sorted = true,
        .outputs = {[NEIGHBORS_INDEX] = {DTYPE_I32, request->k}, [NEIGHBORS_DISTANCE] = {DTYPE_F32, request->k}},
        .site_bytes = neighbor_heap_bytes((int)request->k),
        .site_ns = 0.3 * (double)request->k,
        .least_chunk_sites = (1 << 24) / max_i64(request->k, 16),
    };
    target_tree_plan(job, recipe, &query);
    query.held_bytes += array_bytes(target->positions);
    return sites_plan(job, &query);
}

static Status run_chunk(Compute *compute, const SiteChunk *chunk, const void *context)
{
    NeighborsArgs args = *(const NeighborsArgs *)context;
    args.chunk = *chunk;
    if (neighbor_heap_bytes(args.k))
        TRY(DEVICE_NEW(compute, "neighbours", chunk->count * args.k, &args.heaps));
    LAUNCH(compute, find_neighbors, chunk->threads, &args);
    return STATUS_OK;
}

static Status neighbors_run(Job *job, const NeighborsRequest *request, Object *result)
{
    const TreeRecipe *recipe = job->prepared;
    const Target *target = &recipe->target;
    const NearestTree *tree;
    TRY(target_tree(job, recipe, &tree));
    NeighborsArgs args = {
        .tree = *tree,
        .points = {positions_of(target->positions, NULL), target->scale, affine_column(&target->own_to_local, 3)},
        .k = (int)request->k,
        .most = isnan(request->max_distance) ? INFINITY : request->max_distance * target->scale,
        .unit = 1 / target->scale};
    TRY(cache_array(job, target->positions, &args.points.given.data));
    if (tree->count < request->k && job->rows.first == 0)
        JOB_WARN(job, "The target has only %u points, so the other entries are -1 and NaN.", tree->count);
    return sites_run(job, &target->to_local, run_chunk, &args, result);
}

COMPUTE_HANDLER(neighbors, NeighborsRequest, INPUTS_ANYWHERE);
