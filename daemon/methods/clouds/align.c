/* Moves a scan rigidly onto a mesh or a cloud. */
#include "daemon/engine/job.h"
#include "daemon/methods/clouds/target_tree.h"
#include "kernels/clouds/icp.h"
#include "protocol/methods/clouds.h"

enum { MOST_SAMPLED = 1 << 17, NORMAL_NEIGHBORS = 16 };

typedef struct {
    NormalsRecipe recipe;
    bool estimates_normals;
    Affine guess;
} Prepared;

static Status require_3d(const Object *object, const char *field)
{
    return object_positions(object)->shape[1] == 3
               ? STATUS_OK
               : INVALID_FIELD(field, "has points with 2 coordinates, but alignment is in 3D; add z");
}

static Status align_plan(Job *job, const AlignRequest *request)
{
    Prepared *prepared;
    TRY(ARENA_ZEROED(&job->arena, 1, &prepared));
    job->prepared = prepared;
    TreeRecipe *tree = &prepared->recipe.tree;
    DBox box;
    TRY(affine_from_field(&request->transform, "transform", &prepared->guess));
    TRY(target_open(request->target, "target", NULL, &tree->target));
    TRY(object_bounds(request->at, &box));
    if (dbox_is_empty(box))
        return INVALID_FIELD("at", "has no finite points, so there is nothing to align");
    TRY(require_3d(request->target, "target"));
    TRY(require_3d(request->at, "at"));

    bool is_cloud = tree->target.corners == 1;
    prepared->estimates_normals = is_cloud && !object_find(request->target, "normals");
    prepared->recipe.options =
        (NormalsOptions){.facing = FACING_ANY_WAY, .neighbors = NORMAL_NEIGHBORS, .dimensions = 3};
    SitesQuery of_tree, of_normals = {0};
    target_tree_plan(job, tree, &of_tree);
    if (prepared->estimates_normals)
        cloud_normals_plan(job, &prepared->recipe, &of_normals);
    else if (is_cloud)
        of_normals.held_bytes = target_normals_bytes(&tree->target);
    int64_t sampled = min_i64(object_site_count(request->at), MOST_SAMPLED);
    size_t bytes =
        max_size(of_normals.setup_bytes,
                 of_normals.held_bytes + max_size(of_tree.setup_bytes, of_tree.held_bytes + icp_bytes(sampled)));
    job->plan = (Plan){bytes, bytes, object_bytes(request->at),
                       of_tree.setup_ms + of_normals.setup_ms + 0.5 * (double)request->max_iterations};
    return STATUS_OK;
}

/* Golden-ratio steps spread the sample evenly, and fall in with no scan pattern. */
static Status sample_sites(Job *job, const Object *at, const Affine *to_local, IcpProblem *problem)
{
    const Array *array = object_positions(at);
    TRY(buffer_fetch(array->buffer));
    Positions positions = positions_of(array, array_data(array));
    int64_t finite = 0, room = min_i64(array->shape[0], MOST_SAMPLED);
    for (int64_t i = 0; i < array->shape[0]; i++)
        finite += dvec3_is_finite(positions_get(positions, i));
    double share = (double)room / (double)finite * 0x1p64;
    DVec3 *points;
    TRY(ARENA_NEW(&job->compute->arena, room, &points));
    for (int64_t i = 0, seen = 0; i < array->shape[0] && problem->count < room; i++) {
        DVec3 point = positions_get(positions, i);
        if (dvec3_is_finite(point) && (double)((uint64_t)seen++ * 0x9e3779b97f4a7c15u) <= share)
            points[problem->count++] = clamp_far_point(affine_point(to_local, point));
    }
    problem->points = points;
    return STATUS_OK;
}

static Status open_target(Job *job, const Prepared *prepared, IcpProblem *problem)
{
    const TreeRecipe *recipe = &prepared->recipe.tree;
    if (prepared->estimates_normals) {
        const Vec3 *normals;
        TRY(cloud_normals(job, &prepared->recipe, &normals));
        problem->normals = (Positions){normals, false, 3};
    } else if (recipe->target.corners == 1) {
        TRY(target_normals(job, &recipe->target, &problem->normals));
    }
    const NearestTree *tree;
    TRY(target_tree(job, recipe, &tree));
    problem->tree = *tree;
    return STATUS_OK;
}

static void report(Job *job, const IcpResult *fit, const Affine *transform, double unit)
{
    json_object_set_new(job->summary, "transform", affine_to_json(transform));
    json_object_set_new(job->summary, "rms", isnan(fit->rms) ? json_null() : json_real(fit->rms * unit));
    json_object_set_new(job->summary, "inlier_share", json_real(fit->inlier_share));
    json_object_set_new(job->summary, "iterations", json_integer(fit->iterations));
    json_object_set_new(job->summary, "converged", json_boolean(fit->converged));
    if (isnan(fit->rms))
        JOB_WARN(job, "No site is within max_distance of the target; raise it, or give a better transform.");
    else if (!fit->converged && fit->iterations > 0)
        JOB_WARN(job, "The alignment was still moving; raise max_iterations, or give a better transform.");
}

static Status align_run(Job *job, const AlignRequest *request, Object *result)
{
    const Prepared *prepared = job->prepared;
    const Target *target = &prepared->recipe.tree.target;
    IcpProblem problem = {.max_distance =
                              isnan(request->max_distance) ? INFINITY : request->max_distance * target->scale,
                          .max_iterations = request->max_iterations};
    Affine to_local = affine_compose(&target->to_local, &prepared->guess);
    compute_progress_span(job->compute, 0, 0.1);
    TRY(open_target(job, prepared, &problem));
    TRY(sample_sites(job, request->at, &to_local, &problem));
    IcpResult fit;
    compute_progress_span(job->compute, 0.1, 1);
    TRY(icp_run(job->compute, &problem, &fit));

    Affine transform = affine_compose(&fit.pose, &to_local);
    transform = affine_compose(&target->to_world, &transform);
    report(job, &fit, &transform, 1 / target->scale);
    return object_move(request->at, &transform, result);
}

COMPUTE_HANDLER(align, AlignRequest, INPUTS_ANYWHERE);
