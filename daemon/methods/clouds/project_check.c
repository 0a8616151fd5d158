#include "daemon/methods/clouds/project_check.h"

#include "daemon/methods/clouds/target_tree.h"
#include "kernels/query/nearest/project.h"

static bool is_flat(const Target *target)
{
    return target->positions->shape[1] == 2;
}

static Status check_plane(const Target *target, const Object *at)
{
    const double(*m)[4] = target->placement.m;
    if (m[2][0] != 0 || m[2][1] != 0 || m[2][3] != 0 || m[0][2] != 0 || m[1][2] != 0)
        return INVALID_FIELD("target_transform", "moves a 2D target out of its plane; give the target a z column");
    return target_check_sites(target, at);
}

static uint64_t place_hash(DVec3 place)
{
    uint64_t hash = 0, bits;
    for (int axis = 0; axis < 2; axis++) {
        double coordinate = dvec3_at(place, axis) + 0.0; /* the sum makes -0 into 0 */
        memcpy(&bits, &coordinate, sizeof bits);
        hash ^= bits;
        for (int round = 0; round < 3; round++)
            hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15u;
    }
    return hash;
}

/* Rings are closed if the places where segments start are those where they end, so the sums of their hashes agree. */
static Status require_rings(const Target *target)
{
    if (!is_flat(target))
        return INVALID_FIELD("sign", "a 3D polyline has no inside; leave out `sign`, or drop the polyline's z");
    TRY(buffer_fetch(target->positions->buffer));
    TRY(buffer_fetch(target->indices->buffer));
    Positions vertices = positions_of(target->positions, array_data(target->positions));
    const int32_t *ends = array_data(target->indices);
    uint64_t balance = 0;
    for (int64_t i = 0; i < target->count; i++)
        balance +=
            place_hash(positions_get(vertices, ends[2 * i])) - place_hash(positions_get(vertices, ends[2 * i + 1]));
    if (balance != 0)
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
    if (job_wants(job, PROJECT_NORMAL) && !is_flat(target))
        return INVALID_FIELD("outputs", "a 3D polyline has no `normal`; ask for `closest` to get a direction");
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
    return job_wants(job, PROJECT_NORMAL) ? target_require_normals(target, "target", "the output `normal` needs")
                                          : STATUS_OK;
}

Status project_check(const Job *job, const ProjectRequest *request, const Target *target)
{
    const char *kind = kind_name(request->target->kind);
    if (array_given(&request->offsets) && target->corners != 2)
        return INVALID_FIELD("offsets", "are for a polyline's segments, but the target is a %s", kind);
    if (request->skip_same_index && target->corners != 1)
        return INVALID_FIELD("skip_same_index",
                             "is for a cloud against itself, but the target is a %s; give its "
                             "vertices as a cloud",
                             kind);
    if (is_flat(target))
        TRY(check_plane(target, request->sites.at.object));
    if (target->corners == 3)
        return STATUS_OK;
    return target->corners == 2 ? check_polyline(job, request, target) : check_cloud(job, request, target);
}
