/* The closest point on a mesh, a cloud or a polyline. */
#include "daemon/engine/job.h"
#include "daemon/methods/clouds/target_tree.h"
#include "daemon/methods/solids/winding.h"
#include "kernels/clouds/project.h"
#include "protocol/methods/clouds.h"

#define SAME_OUTPUT(name) ((int)PROJECT_##name == (int)PROJECT_OUTPUT_##name)
_Static_assert(SAME_OUTPUT(DISTANCE) && SAME_OUTPUT(CLOSEST) && SAME_OUTPUT(INDEX) && SAME_OUTPUT(WEIGHTS) &&
                   SAME_OUTPUT(NORMAL) && SAME_OUTPUT(PLANE_DISTANCE),
               "the kernel numbers its outputs as the method's table does");

static bool is_flat(const Target *target)
{
    return target->positions->shape[1] == 2;
}

/* What asks for the target's normals, to end "…, which"; or NULL. */
static const char *use_of_normals(const Job *job, const ProjectRequest *request)
{
    return !isnan(request->max_angle)               ? "`max_angle` needs"
           : job_wants(job, PROJECT_NORMAL)         ? "the output `normal` needs"
           : job_wants(job, PROJECT_PLANE_DISTANCE) ? "the output `plane_distance` needs"
                                                    : NULL;
}

static Status check_plane(const Target *target, const Object *at)
{
    const double(*m)[4] = target->placement.m;
    if (m[2][0] != 0 || m[2][1] != 0 || m[2][3] != 0 || m[0][2] != 0 || m[1][2] != 0)
        return INVALID_FIELD("target_transform", "moves a 2D target out of its plane; give the target a z column");
    return target_check_sites(target, at);
}

static Status require_rings(const Target *target)
{
    if (!is_flat(target))
        return INVALID_FIELD("sign", "a 3D polyline has no inside; leave out `sign`, or drop the polyline's z");
    bool closed;
    TRY(target_is_rings(target, &closed));
    if (!closed)
        return INVALID_FIELD("sign",
                             "the polyline is open, so it has no inside; leave out `sign`, or make closed rings "
                             "of it, in which each segment starts where another ends");
    return STATUS_OK;
}

static Status check_polyline(const Job *job, const ProjectRequest *request, const Target *target)
{
    if (array_given(&request->offsets) && request->offsets.shape[0] != target->count)
        return INVALID_FIELD("offsets", "has %lld entries for %lld segments; give one for each",
                             (long long)request->offsets.shape[0], (long long)target->count);
    if (use_of_normals(job, request) && !is_flat(target))
        return INVALID_FIELD(isnan(request->max_angle) ? "outputs" : "max_angle",
                             "a 3D polyline has no normals, which %s; ask for `closest` to get a direction",
                             use_of_normals(job, request));
    return request->sign == SIGN_NONE ? STATUS_OK : require_rings(target);
}

static Status check_cloud(const Job *job, const ProjectRequest *request, const Target *target)
{
    const Object *at = request->sites.at.object;
    if (request->skip_same_index && (!at || object_site_count(at) != target->count))
        return INVALID_FIELD("skip_same_index",
                             "is for a cloud against itself, but `at` does not have the target's "
                             "%lld points; give the same cloud as both",
                             (long long)target->count);
    if (request->sign == SIGN_WINDING)
        return INVALID_FIELD("sign", "a cloud has no winding number; use \"normal\", with a cloud that has normals");
    if (job_wants(job, PROJECT_WEIGHTS))
        return INVALID_FIELD("outputs", "a cloud has no faces or segments to give `weights` of; ask for `index`");
    if (request->sign == SIGN_NORMAL)
        return target_require_normals(target, "target", "`sign: \"normal\"` needs");
    const char *use = use_of_normals(job, request);
    return use ? target_require_normals(target, "target", use) : STATUS_OK;
}

/* Refuses the options and outputs that do not go with the target. */
static Status check_request(const Job *job, const ProjectRequest *request, const Target *target)
{
    const char *kind = kind_name(request->target->kind);
    if (array_given(&request->offsets) && target->corners != 2)
        return INVALID_FIELD("offsets", "are for a polyline's segments, but the target is a %s", kind);
    if (request->skip_same_index && target->corners != 1)
        return INVALID_FIELD("skip_same_index",
                             "is for a cloud against itself, but the target is a %s; give its "
                             "vertices as a cloud",
                             kind);
    const Object *at = request->sites.at.object;
    if (!isnan(request->max_angle) && !(at && object_positions(at) && object_find(at, "normals")))
        return INVALID_FIELD("at", "has no `normals`, which `max_angle` needs; estimate_normals makes them");
    if (!isnan(request->max_angle) && array_given(&request->offsets))
        return INVALID_FIELD("max_angle", "does not go with `offsets`; leave out one of them");
    if (is_flat(target))
        TRY(check_plane(target, request->sites.at.object));
    if (target->corners == 3)
        return STATUS_OK;
    return target->corners == 2 ? check_polyline(job, request, target) : check_cloud(job, request, target);
}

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
    bool by_facing = request->max_angle < 180; /* copies of a face may face opposite ways */
    prepared->recipe.copies = by_rings || by_facing ? COPIES_KEPT : COPIES_DROPPED;
    prepared->signed_as_solid = sign == SIGN_WINDING && target->corners == 3;
    prepared->needs_points = target->corners == 1 && (job_wants(job, PROJECT_CLOSEST) || target->has_strays);
    prepared->needs_normals = target->corners == 1 && (sign == SIGN_NORMAL || use_of_normals(job, request));
    prepared->projection = (Projection){
        .query = {.limits = search_limits(max_distance, request->min_distance, target->scale),
                  .unit = 1 / target->scale,
                  .max_distance = (float)max_distance,
                  .skip_same_index = request->skip_same_index},
        .sign = by_rings              ? SIGNED_BY_RINGS
                : sign == SIGN_NORMAL ? SIGNED_BY_NORMAL
                                      : UNSIGNED,
        .threshold = (float)request->threshold,
        .by_facing = by_facing,
        .least_cosine = (float)fmax(cos(request->max_angle * RADIANS_PER_DEGREE) - 2e-7, -1),
        .to_world = target->to_world,
        .normals_to_world = affine_for_normals(&target->to_world),
        .columns = (int)target->positions->shape[1],
        .closest_is_double = target->positions->dtype == DTYPE_F64 || !sites_are_float32(&request->sites) ||
                             array_given(&request->target_transform),
        .points_to_world = target->placement,
        .points_to_local = target->own_to_local,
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
    TRY(check_request(job, request, target));
    TRY(target_fit_to_sites(target, &request->sites));
    describe_projection(job, request, prepared);

    int columns = prepared->projection.columns;
    SitesQuery query = {
        .request = &request->sites,
        .target_box = target->box,
        .dimensions = columns,
        .sorted = true,
        .with_normals = prepared->projection.by_facing,
        .outputs = {[PROJECT_DISTANCE] = {DTYPE_F32},
                    [PROJECT_CLOSEST] = {prepared->projection.closest_is_double ? DTYPE_F64 : DTYPE_F32, columns},
                    [PROJECT_INDEX] = {DTYPE_I32},
                    [PROJECT_WEIGHTS] = {DTYPE_F32, target->corners},
                    [PROJECT_NORMAL] = {DTYPE_F32, columns},
                    [PROJECT_PLANE_DISTANCE] = {DTYPE_F32}},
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
    projection->query.tree = *tree;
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
