/* The closest point on a mesh, a cloud or a polyline. */
#include "daemon/engine/job.h"
#include "daemon/methods/clouds/project_check.h"
#include "daemon/methods/clouds/target_tree.h"
#include "daemon/methods/solids/winding_sign.h"
#include "kernels/query/nearest/project.h"

typedef struct {
    TreeRecipe recipe;
    Projection projection;
    bool needs_points, needs_normals; /* a cloud's own arrays */
    bool signed_as_solid;
    WindingSign winding_sign;
} Prepared;

static void describe_projection(const Job *job, const ProjectRequest *request, Prepared *prepared)
{
    const Target *target = &prepared->recipe.target;
    Sign sign = job_wants(job, PROJECT_DISTANCE) ? request->sign : SIGN_NONE;
    bool by_rings = sign == SIGN_WINDING && target->corners == 2;
    double max_distance = isnan(request->max_distance) ? INFINITY : request->max_distance;
    prepared->recipe.offsets = array_given(&request->offsets) ? &request->offsets : NULL;
    prepared->recipe.copies = by_rings ? COPIES_KEPT : COPIES_DROPPED;
    prepared->signed_as_solid = sign == SIGN_WINDING && target->corners == 3;
    prepared->needs_points = target->corners == 1 && job_wants(job, PROJECT_CLOSEST);
    prepared->needs_normals = target->corners == 1 && (sign == SIGN_NORMAL || job_wants(job, PROJECT_NORMAL));
    prepared->projection = (Projection){
        .limits = search_limits(max_distance, request->min_distance, target->scale),
        .side = by_rings              ? SIDE_BY_RINGS
                : sign == SIGN_NORMAL ? SIDE_BY_NORMAL
                                      : SIDE_IGNORED,
        .threshold = (float)request->threshold,
        .skip_same_index = request->skip_same_index,
        .to_world = target->to_world,
        .normals_to_world = affine_for_normals(&target->to_world),
        .unit = 1 / target->scale,
        .max_distance = (float)max_distance,
        .columns = (int)target->positions->shape[1],
        .closest_is_double = target->positions->dtype == DTYPE_F64 || !sites_are_float32(&request->sites) ||
                             array_given(&request->target_transform),
        .points_to_world = target->placement,
        .normals_to_local = affine_for_normals(&target->own_to_local),
    };
}

static Status project_points_plan(Job *job, const ProjectRequest *request)
{
    Prepared *prepared;
    TRY(ARENA_NEW(&job->arena, 1, &prepared));
    job->prepared = prepared;
    Target *target = &prepared->recipe.target;
    Affine placement;
    TRY(affine_from_field(&request->target_transform, "target_transform", &placement));
    TRY(target_open(request->target, "target", &placement, target));
    TRY(project_check(job, request, target));
    TRY(target_fit_to_sites(target, &request->sites));
    describe_projection(job, request, prepared);

    int columns = prepared->projection.columns;
    SitesQuery query = {
        .request = &request->sites,
        .target_box = target->box,
        .dimensions = columns,
        .sorted = true,
        .outputs = {[PROJECT_DISTANCE] = {DTYPE_F32},
                    [PROJECT_CLOSEST] = {prepared->projection.closest_is_double ? DTYPE_F64 : DTYPE_F32, columns},
                    [PROJECT_INDEX] = {DTYPE_I32},
                    [PROJECT_WEIGHTS] = {DTYPE_F32, target->corners},
                    [PROJECT_NORMAL] = {DTYPE_F32, columns}},
        .site_bytes = PROJECT_SITE_BYTES,
        .site_ns = 0.3 * target->corners,
        .least_chunk_sites = 1 << 18,
    };
    target_tree_plan(job, &prepared->recipe, &query);
    if (prepared->needs_points)
        query.held_bytes += array_bytes(target->positions);
    if (prepared->needs_normals)
        query.held_bytes += target_normals_bytes(target);
    if (prepared->signed_as_solid)
        winding_sign_plan(job, target, &query);
    return sites_plan(job, &query);
}

static Status run_chunk(Compute *compute, const SiteChunk *chunk, const void *context)
{
    const Prepared *prepared = context;
    TRY(project_chunk(compute, chunk, &prepared->projection, 1));
    if (!prepared->signed_as_solid)
        return STATUS_OK;
    return winding_sign_apply(compute, &prepared->winding_sign, chunk, chunk->outputs[PROJECT_DISTANCE]);
}

static Status project_points_run(Job *job, const ProjectRequest *request, Object *result)
{
    Prepared *prepared = job->prepared;
    Projection *projection = &prepared->projection;
    const Target *target = &prepared->recipe.target;
    const NearestTree *tree;
    TRY(target_tree(job, &prepared->recipe, &tree));
    projection->tree = *tree;
    if (prepared->needs_points) {
        projection->points = positions_of(target->positions, NULL);
        TRY(cache_array(job, target->positions, &projection->points.data));
    }
    if (prepared->needs_normals)
        TRY(target_normals(job, target, &projection->normals));
    if (prepared->signed_as_solid)
        TRY(winding_sign_prepare(job, target, request->threshold, &prepared->winding_sign));
    return sites_run(job, &target->to_local, run_chunk, prepared, result);
}

COMPUTE_HANDLER(project_points, ProjectRequest, INPUTS_ANYWHERE);
