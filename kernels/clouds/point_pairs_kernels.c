#include "kernels/clouds/point_pairs.h"

/* A feature that many pairs share says little, so only some of them vote. Pairs in one plane say least. */
enum { MOST_VOTERS = 96, MOST_VOTERS_IN_PLANE = 16 };

/* 0°, 90° and 180° are in the middle of their bins, since machined parts are full of them. */
DEVICE uint32_t angle_bin(float cosine)
{
    float size = fabsf(cosine); /* against the sines of 7.5°, 22.5° and so on */
    uint32_t steps =
        (size > 0.1305f) + (size > 0.3827f) + (size > 0.6088f) + (size > 0.7934f) + (size > 0.9239f) + (size > 0.9914f);
    return cosine > 0 ? PAIR_ANGLES / 2 - steps : PAIR_ANGLES / 2 + steps;
}

DEVICE uint32_t pair_feature(const PairProblem *problem, Surfel first, Surfel second)
{
    Vec3 between = vec3_sub(second.at, first.at);
    float length = vec3_length(between), unit = max_f(problem->spacing, problem->reach / (PAIR_LENGTHS - 1));
    if (!(length > problem->spacing && length <= problem->reach))
        return PAIR_FEATURES;
    uint32_t feature = (uint32_t)(length / unit);
    feature = feature * PAIR_ANGLES + angle_bin(vec3_dot(first.normal, between) / length);
    feature = feature * PAIR_ANGLES + angle_bin(vec3_dot(second.normal, between) / length);
    return feature * PAIR_ANGLES + angle_bin(vec3_dot(first.normal, second.normal));
}

DEVICE bool is_in_plane(uint32_t feature)
{
    return feature % (PAIR_ANGLES * PAIR_ANGLES * PAIR_ANGLES) == (PAIR_ANGLES / 2 * (PAIR_ANGLES + 1)) * PAIR_ANGLES;
}

/* As a share of 2^TURN_BITS. A parabola gives the angle within each eighth of the circle to a quarter of a degree. */
DEVICE uint32_t pair_turn(Surfel first, Surfel second)
{
    Vec3 between = vec3_sub(second.at, first.at), origin = turn_origin(first.normal);
    float x = vec3_dot(between, origin), y = vec3_dot(between, vec3_cross(first.normal, origin));
    float slope = min_f(fabsf(x), fabsf(y)) / max_f(max_f(fabsf(x), fabsf(y)), 1e-30f);
    float share = slope * (0.125f + 0.0434f * (1 - slope));
    share = 0.125f + copysignf(0.125f - share, fabsf(y) - fabsf(x));
    share = copysignf(0.25f - copysignf(0.25f - share, x), y);
    return (uint32_t)(int32_t)(share * (1 << TURN_BITS)) & ((1u << TURN_BITS) - 1);
}

KERNEL(describe_pairs, args, pair)
{
    uint32_t count = (uint32_t)args->problem.target_count, first = (uint32_t)pair / count;
    Surfel one = args->problem.target[first], other = args->problem.target[(uint32_t)pair % count];
    args->features[pair] = pair_feature(&args->problem, one, other);
    args->pairs[pair] = first << TURN_BITS | (args->features[pair] < PAIR_FEATURES ? pair_turn(one, other) : 0);
}

KERNEL(find_features, args, feature)
{
    uint32_t low = 0, high = (uint32_t)(args->problem.target_count * args->problem.target_count);
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (args->features[middle] < feature)
            low = middle + 1;
        else
            high = middle;
    }
    args->starts[feature] = low;
}

KERNEL(cast_votes, args, item)
{
    const PairProblem *problem = &args->problem;
    uint32_t in_batch = (uint32_t)item / (uint32_t)problem->scan_count, ballot = args->first_ballot + in_batch;
    Surfel reference = problem->scan[ballot / 2], other = problem->scan[(uint32_t)item % (uint32_t)problem->scan_count];
    if (ballot % 2) {
        reference.normal = vec3_scale(reference.normal, -1);
        other.normal = vec3_scale(other.normal, -1);
    }
    uint32_t feature = pair_feature(problem, reference, other);
    if (feature == PAIR_FEATURES)
        return;
    uint32_t first = args->starts[feature], count = args->starts[feature + 1] - first;
    uint32_t stride = count / (is_in_plane(feature) ? MOST_VOTERS_IN_PLANE : MOST_VOTERS) + 1;
    uint32_t own_turn = pair_turn(reference, other), half_bin = (1u << TURN_BITS) / PAIR_TURNS / 2;
    uint32_t *votes = args->votes + (size_t)in_batch * problem->target_count * PAIR_TURNS;
    for (uint32_t i = ((uint32_t)item * 0x9e3779b9u >> 8) % stride; i < count; i += stride) {
        uint32_t pair = args->pairs[first + i];
        uint32_t turn = ((pair - own_turn + half_bin) & ((1u << TURN_BITS) - 1)) * PAIR_TURNS >> TURN_BITS;
        if (!problem->is_flat || turn == 0)
            atomic_add_u32(&votes[(pair >> TURN_BITS) * PAIR_TURNS + turn], 1);
    }
}

KERNEL(find_winners, args, item)
{
    const uint32_t *votes = args->votes + item * PAIR_TURNS;
    uint32_t point = (uint32_t)item % (uint32_t)args->problem.target_count;
    uint64_t best = 0;
    for (uint32_t turn = 0; turn < PAIR_TURNS; turn++) {
        uint64_t count = 2 * votes[turn] + votes[(turn + 1) % PAIR_TURNS] + votes[(turn - 1) % PAIR_TURNS];
        uint64_t entry = count << 32 | (point * PAIR_TURNS + turn);
        best = entry > best ? entry : best;
    }
    atomic_max_u64(&args->winners[args->first_ballot + item / args->problem.target_count], best);
}
