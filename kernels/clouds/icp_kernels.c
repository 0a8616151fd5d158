#include "kernels/clouds/icp.h"
#include "kernels/clouds/pseudonormal.h"

#define FACING_COSINE 0.5f
#define OPPOSED_COSINE (-0.3f)
#define FACING_REACH 6.0f /* gaps between the sample's points: a search by normal visits all within it */
#define NEAR_MISS_PENALTY 0.3f

/* A point that carries a solid's face on past its edge counts from so many times as far. Nothing else centres a plate.
 */
#define OVERHANG_REACH 4

DEVICE float cosine_between(Vec3 own, Vec3 other)
{
    return vec3_dot(own, own) > 0 && vec3_dot(other, other) > 0 ? vec3_dot(own, other) : 1;
}

/* A point that lies beside a cloud's nearest point, rather than over it, is past the cloud's rim. */
DEVICE void match_point(const IcpTarget *target, const Primitive *point, Match *match)
{
    Vec3 gap = vec3_sub(point->a.at, match->at);
    if (!(vec3_dot(match->direction, match->direction) > 0))
        match->direction = vec3_unit(gap);
    float height = vec3_dot(gap, match->direction);
    Vec3 aside = vec3_add_scaled(gap, match->direction, -height);
    float width = 0.6f * target->neighborhoods[primitive_index(&point->a)].radius, beyond = vec3_length(aside) - width;
    if (beyond <= 0.3f * fabsf(height)) {
        match->gap = height;
    } else if (target->is_solid) {
        gap = vec3_add_scaled(gap, vec3_unit(aside), -width);
        match->direction = vec3_unit(gap);
        match->gap = vec3_length(gap);
        match->doubt = hypotf(2 * height, beyond / OVERHANG_REACH);
    }
}

/* Off an edge, the distance grows along the gap rather than along either face's normal. An edge around which nothing
 * bends is the mesh's boundary. A table overhangs the edges of the part's underside, but faces the other way. */
DEVICE void match_face(const NearestTree *tree, const Primitive *face, bool may_overhang, Match *match)
{
    ClosestPoint closest = closest_on_primitive(face, tree->corners, dvec3_from(match->at));
    Vec3 gap = vec3_from(dvec3_sub(closest.at, dvec3_from(match->at)));
    float length = vec3_length(gap), height = vec3_dot(gap, match->direction);
    match->is_behind = height > 0.9f * length;
    if (length < 1e-5f) {
        match->gap = height;
        return;
    }
    if (fabsf(height) < 0.7f * length) {
        if (!may_overhang)
            return;
        Vec3 around = vec3_from(dvec3_unit(pseudonormal(tree, face, &closest)));
        if (vec3_dot(around, match->direction) > 0.99f)
            return;
    }
    match->direction = vec3_scale(gap, 1 / length);
    match->gap = length;
}

KERNEL(icp_match, args, item)
{
    const Pose *pose = &args->poses[item / args->count];
    const IcpTarget *target = &args->target;
    const NearestTree *tree = &target->tree;
    Surfel point = args->points[item % args->count];
    Vec3 normal = vec3_from(affine_vector(&pose->move, dvec3_from(point.normal)));
    normal = pose->sign < 0 ? vec3_scale(normal, -1) : normal;
    Match match = {vec3_from(affine_point(&pose->move, dvec3_from(point.at))), {0, 0, 0}, NAN, NAN, false, 1};
    float reach = min_f(ICP_REACH * pose->scale, args->max_distance);
    if (tree->corners == 1) /* the reach is measured to the surface, which lies between the points */
        reach = min_f(reach + target->gap_between_points, args->max_distance);
    float farthest = target->is_solid ? min_f(OVERHANG_REACH / 2.0f * reach, args->max_distance) : reach;

    Candidate found = nearest_within(tree, match.at, farthest * farthest);
    for (int attempt = 0; found.position != NO_PRIMITIVE; attempt++) {
        tree = &target->tree;
        Primitive primitive = primitive_load(tree, found.position, tree->corners);
        match.direction = unit_normal_of(&primitive, tree->corners, &target->normals);
        match.cosine = cosine_between(normal, match.direction);
        float cosine = args->rule == NORMALS_PARALLEL ? fabsf(match.cosine) : match.cosine;
        if (attempt > 0 || args->rule == NORMALS_ANY || cosine >= FACING_COSINE) {
            if (tree->corners == 1)
                match_point(target, &primitive, &match);
            else
                match_face(tree, &primitive, match.cosine > 0 || args->rule == NORMALS_ANY, &match);
            break;
        }
        /* The right face may lie beyond the far side of a thin wall, or just around an edge. */
        float limit = min_f(max_f(2 * found.squared, cosine < OPPOSED_COSINE ? reach * reach : 0), farthest * farthest);
        if (limit > args->sample.gap_between_points * args->sample.gap_between_points / 4)
            target = &args->sample;
        limit = min_f(limit,
                      FACING_REACH * FACING_REACH * args->sample.gap_between_points * args->sample.gap_between_points);
        found = nearest_facing(&target->tree, &target->normals, match.at, normal, FACING_COSINE, limit, NO_PRIMITIVE);
    }
    match.doubt = isnan(match.doubt) ? fabsf(match.gap) : match.doubt;
    args->matches[item] = match;
}

/* Each thread takes its own run of the matches, so the sums have a fixed order. */
KERNEL(icp_sums, args, item)
{
    int runs = (args->count + ICP_RUN - 1) / ICP_RUN;
    const Pose *pose = &args->poses[item / runs];
    const Match *matches = args->matches + item / runs * args->count;
    IcpSums sums;
    memset(&sums, 0, sizeof sums);
    for (int i = (int)(item % runs); i < args->count; i += runs) {
        Match match = matches[i];
        float size = fabsf(match.gap) / pose->scale, doubt = match.doubt / pose->scale;
        if (!(min_f(size, doubt) <= ICP_REACH))
            continue;
        Vec3 offset = vec3_sub(match.at, pose->pivot), along = match.direction;
        Vec3 turn = vec3_scale(vec3_cross(offset, along), 1 / pose->radius);
        float row[7] = {turn.x, turn.y, turn.z, along.x, along.y, along.z, match.gap};
        float root = 1 / (1 + doubt * doubt), weight = root * root;
        UNROLL
        for (int j = 0; j < 6; j++) {
            UNROLL
            for (int k = j; k < 7; k++)
                sums.rows[j][k] += weight * row[j] * row[k];
        }
        sums.offsets = vec3_add_scaled(sums.offsets, offset, weight);
        sums.squared_offsets += weight * vec3_dot(offset, offset);
        sums.weight += weight;
        sums.gaps += weight * fabsf(match.gap);
        sums.score += max_f(1 - size * size, -NEAR_MISS_PENALTY);
    }
    args->sums[item] = sums;
}
