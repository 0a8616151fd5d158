#include "kernels/backend/run_kernel.h"
#include "kernels/clouds/icp.h"
#include "kernels/clouds/pseudonormal.h"

#define FACING_COSINE 0.5f
#define OPPOSED_COSINE (-0.3f)
#define NEAR_MISS_PENALTY 0.3f

/* A point that carries a solid's face on past its edge counts from so many times as far. Nothing else centres a plate.
 */
#define OVERHANG_REACH 4

DEVICE float cosine_between(Vec3 own, Vec3 other)
{
    return vec3_dot(own, own) > 0 && vec3_dot(other, other) > 0 ? vec3_dot(own, other) : 1;
}

DEVICE bool normals_agree(NormalsRule rule, float cosine)
{
    return rule == NORMALS_ANY || (rule == NORMALS_PARALLEL ? fabsf(cosine) : cosine) >= FACING_COSINE;
}

/* A place that lies beside its nearest point, rather than over the disc that this stands for, is past a rim. */
DEVICE bool is_past_rim(Vec3 gap, Vec3 normal, float width)
{
    float height = vec3_dot(gap, normal), most = width + 0.3f * fabsf(height);
    return vec3_dot(gap, gap) - height * height > most * most;
}

DEVICE void match_point(const IcpTarget *target, const Primitive *point, Match *match)
{
    Vec3 gap = vec3_sub(point->a.at, match->at);
    if (!(vec3_dot(match->direction, match->direction) > 0))
        match->direction = vec3_unit(gap);
    if (!is_past_rim(gap, match->direction, 0.6f * target->neighborhoods[primitive_index(&point->a)].radius))
        match->gap = vec3_dot(gap, match->direction);
}

/* The facings that a normal may match, as bits. */
DEVICE uint32_t facings_of(Vec3 normal, NormalsRule rule)
{
    Vec3 size = vec3_abs(normal);
    int axis = size.z >= max_f(size.x, size.y) ? 2 : size.y >= size.x;
    if (rule == NORMALS_ANY || vec3_at(size, axis) == 0)
        return (1u << FACINGS) - 1;
    return (rule == NORMALS_PARALLEL ? 3u : vec3_at(normal, axis) < 0 ? 2u : 1u) << 2 * axis;
}

/* To the nearest surfel whose normal agrees, if the surface there is within `reach`. */
DEVICE void match_sample(const SurfelGrid *grid, NormalsRule rule, Vec3 normal, float reach, Match *match)
{
    SurfelCell cell = surfel_cell_at(grid, match->at);
    float least = (reach + grid->width + grid->cell) * (reach + grid->width + grid->cell);
    const Surfel *nearest = NULL;
    for (uint32_t facings = facings_of(normal, rule); facings; facings &= facings - 1) {
        uint32_t number = cell.entries[count_ones_u32(~facings & (facings - 1))] & SURFEL_MASK;
        if (number == SURFEL_MASK)
            continue;
        float squared = vec3_distance_squared(grid->surfels[number].at, match->at);
        if (squared < least && normals_agree(rule, cosine_between(normal, grid->surfels[number].normal))) {
            least = squared;
            nearest = &grid->surfels[number];
        }
    }
    if (!nearest)
        return;
    Vec3 gap = vec3_sub(nearest->at, match->at);
    match->cosine = cosine_between(normal, nearest->normal);
    match->direction = vec3_dot(nearest->normal, nearest->normal) > 0 ? nearest->normal : vec3_unit(gap);
    float height = vec3_dot(gap, match->direction);
    /* The surfel was chosen for the cell's centre, so it may lie a cell aside of the point for that reason alone. */
    if (!is_past_rim(gap, match->direction, grid->width) ||
        !is_past_rim(vec3_sub(gap, cell.to_centre), match->direction, grid->width)) {
        match->gap = fabsf(height) <= reach ? height : NAN;
        match->is_behind = grid->is_solid && height > 0;
    } else if (grid->is_solid && (match->cosine > 0 || rule == NORMALS_ANY)) {
        Vec3 aside = vec3_add_scaled(gap, match->direction, -height);
        float length = vec3_length(aside);
        gap = vec3_add_scaled(gap, aside, -grid->width / length);
        match->gap = vec3_length(gap);
        match->direction = vec3_scale(gap, 1 / match->gap);
        match->doubt = vec3_length(vec3(2 * height, (length - grid->width) / OVERHANG_REACH, 0));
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

/* A match that has found nothing yet. */
DEVICE Match move_point(const IcpArgs *args, const Pose *pose, uint32_t index, Vec3 *normal)
{
    Surfel point = args->points[index];
    *normal = vec3_scale(vec3_from(affine_vector(&pose->move, dvec3_from(point.normal))), pose->sign < 0 ? -1 : 1);
    Match match = {vec3_from(affine_point(&pose->move, dvec3_from(point.at))), {0, 0, 0}, NAN, NAN, false, 1};
    return match;
}

KERNEL(icp_match_sample, args, item)
{
    const Pose *pose = &args->poses[(uint32_t)item / (uint32_t)args->count];
    Vec3 normal;
    Match match = move_point(args, pose, (uint32_t)item % (uint32_t)args->count, &normal);
    float reach = ICP_REACH * pose->scale * (args->sample.is_solid ? OVERHANG_REACH / 2.0f : 1);
    match_sample(&args->sample, args->rule, normal, min_f(reach, args->max_distance), &match);
    match.gap = fabsf(match.gap) <= args->max_distance ? match.gap : NAN;
    match.doubt = isnan(match.doubt + match.gap) ? fabsf(match.gap) : match.doubt;
    args->matches[item] = match;
}

/* `found` is what is nearest to the moved point within `reach`, whichever way it faces. */
DEVICE Match match_target(const IcpArgs *args, Match match, Vec3 normal, float reach, Candidate found)
{
    const IcpTarget *target = &args->target;
    const NearestTree *tree = &target->tree;
    if (found.position == NO_PRIMITIVE && args->far_reach > reach) {
        match_sample(&args->sample, args->rule, normal, args->far_reach, &match);
        match.gap = fabsf(match.gap) < reach ? copysignf(reach, match.gap) : match.gap;
    }
    for (int attempt = 0; found.position != NO_PRIMITIVE; attempt++) {
        Primitive primitive = primitive_load(tree, found.position, tree->corners);
        match.direction = unit_normal_of(&primitive, tree->corners, &target->normals);
        match.cosine = cosine_between(normal, match.direction);
        if (attempt > 0 || normals_agree(args->rule, match.cosine)) {
            if (tree->corners == 1)
                match_point(target, &primitive, &match);
            else
                match_face(tree, &primitive, match.cosine > 0 || args->rule == NORMALS_ANY, &match);
            break;
        }
        /* The right face may lie beyond the far side of a thin wall, or just around an edge. */
        bool is_opposed = args->rule == NORMALS_ALIKE && match.cosine < OPPOSED_COSINE;
        float limit = is_opposed ? reach * reach : min_f(2 * found.squared, reach * reach);
        if (limit > args->sample.width * args->sample.width / 4) {
            /* The sample blurs rims, so it may not bring the point much nearer to the surface than it is. */
            float off_surface = sqrtf(found.squared) - target->gap_between_points;
            match_sample(&args->sample, args->rule, normal, sqrtf(limit), &match);
            match.gap = match.gap * match.gap <= limit && fabsf(match.gap) >= off_surface / 2 ? match.gap : NAN;
            break;
        }
        found = nearest_facing(tree, &target->normals, match.at, normal, FACING_COSINE, limit, NO_PRIMITIVE);
    }
    match.doubt = isnan(match.doubt + match.gap) ? fabsf(match.gap) : match.doubt;
    return match;
}

RUN_KERNEL(icp_match, args, first, count, NEAREST_RUN)
{
    Match matches[NEAREST_RUN];
    Vec3 normals[NEAREST_RUN];
    float reaches[NEAREST_RUN];
    SearchBall balls[NEAREST_RUN] = {{{0, 0, 0}, 0}};
    Candidate found[NEAREST_RUN];
    for (int i = 0; i < count; i++) {
        uint32_t item = (uint32_t)(first + i);
        const Pose *pose = &args->poses[item / (uint32_t)args->count];
        matches[i] = move_point(args, pose, item % (uint32_t)args->count, &normals[i]);
        /* The reach is measured to the surface, which lies between a cloud's points. */
        reaches[i] = min_f(ICP_REACH * pose->scale + args->target.gap_between_points, args->max_distance);
        balls[i].point = matches[i].at;
        balls[i].limit = reaches[i] * reaches[i];
    }
    nearest_within_each(&args->target.tree, balls, count, found);
    for (int i = 0; i < count; i++)
        args->matches[first + i] = match_target(args, matches[i], normals[i], reaches[i], found[i]);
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
