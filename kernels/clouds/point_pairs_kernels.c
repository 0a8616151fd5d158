#include "kernels/backend/run_kernel.h"
#include "kernels/clouds/point_pairs.h"

/* A feature that many pairs share says little, so only some of them vote. Pairs in one plane say least. */
enum { MOST_VOTERS = 96, MOST_VOTERS_IN_PLANE = 16 };

/* A ballot has one group of threads. On the CPU that is one thread, which needs no atomics and works on runs of pairs.
 */
#ifdef __CUDACC__
enum { BALLOT_THREADS = 1024, PAIR_RUN = 1 };
#define ADD_VOTE(place) atomic_add_u32(place, 1)
#else
enum { BALLOT_THREADS = 1, PAIR_RUN = 256 };
#define ADD_VOTE(place) (++*(place))
#endif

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
    uint32_t feature = (uint32_t)(int)min_f(length / unit, PAIR_LENGTHS);
    feature = feature * PAIR_ANGLES + angle_bin(vec3_dot(first.normal, between) / length);
    feature = feature * PAIR_ANGLES + angle_bin(vec3_dot(second.normal, between) / length);
    feature = feature * PAIR_ANGLES + angle_bin(vec3_dot(first.normal, second.normal));
    bool counts = (length > problem->spacing) & (length <= problem->reach);
    return counts ? feature : PAIR_FEATURES;
}

DEVICE bool is_in_plane(uint32_t feature)
{
    return feature % (PAIR_ANGLES * PAIR_ANGLES * PAIR_ANGLES) == (PAIR_ANGLES / 2 * (PAIR_ANGLES + 1)) * PAIR_ANGLES;
}

/* As a share of 2^TURN_BITS. A parabola gives the angle within each eighth of the circle to a quarter of a degree. */
DEVICE uint32_t pair_turn(Surfel first, Vec3 origin, Surfel second)
{
    Vec3 between = vec3_sub(second.at, first.at);
    float x = vec3_dot(between, origin), y = vec3_dot(between, vec3_cross(first.normal, origin));
    float slope = min_f(fabsf(x), fabsf(y)) / max_f(max_f(fabsf(x), fabsf(y)), 1e-30f);
    float share = slope * (0.125f + 0.0434f * (1 - slope));
    share = 0.125f + copysignf(0.125f - share, fabsf(y) - fabsf(x));
    share = copysignf(0.25f - copysignf(0.25f - share, x), y);
    return (uint32_t)(int32_t)(share * (1 << TURN_BITS)) & ((1u << TURN_BITS) - 1);
}

/* Pairs one point with `count` others, whose normals are multiplied by `sign`. It has no branch, so that it vectorises.
 */
DEVICE void describe_run(const PairProblem *problem, Surfel one, const Surfel *others, int count, float sign,
                         uint32_t *features, uint32_t *turns)
{
    float columns[6][PAIR_RUN];
    for (int i = 0; i < count; i++) {
        UNROLL
        for (int axis = 0; axis < 3; axis++) {
            columns[axis][i] = vec3_at(others[i].at, axis);
            columns[3 + axis][i] = sign * vec3_at(others[i].normal, axis);
        }
    }
    one.normal = vec3_scale(one.normal, sign);
    Vec3 origin = turn_origin(one.normal);
    PairProblem lengths = *problem; /* which no store can alias */
    for (int i = 0; i < count; i++) {
        Surfel other = {vec3(columns[0][i], columns[1][i], columns[2][i]),
                        vec3(columns[3][i], columns[4][i], columns[5][i])};
        features[i] = pair_feature(&lengths, one, other);
        turns[i] = pair_turn(one, origin, other);
    }
}

RUN_KERNEL(describe_pairs, args, first, count, PAIR_RUN)
{
    const Surfel *points = args->problem.target;
    uint32_t turns[PAIR_RUN], all = (uint32_t)args->problem.target_count;
    for (uint32_t pair = (uint32_t)first, end = pair + (uint32_t)count; pair < end;) {
        uint32_t one = pair / all, other = pair % all;
        int in_row = min_i(min_i((int)(end - pair), (int)(all - other)), PAIR_RUN);
        describe_run(&args->problem, points[one], points + other, in_row, 1, args->features + pair, turns);
        for (int i = 0; i < in_row; i++)
            args->pairs[pair++] = one << TURN_BITS | turns[i];
    }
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

/* The target's pairs that have the feature of a pair of the scan vote. `seed` chooses among them, if they are many. */
DEVICE void cast_votes(const PairArgs *args, uint32_t feature, uint32_t own_turn, uint32_t seed, uint32_t *votes)
{
    uint32_t first = args->starts[feature], count = args->starts[feature + 1] - first;
    uint32_t stride = count / (is_in_plane(feature) ? MOST_VOTERS_IN_PLANE : MOST_VOTERS) + 1;
    uint32_t half_bin = (1u << TURN_BITS) / PAIR_TURNS / 2;
    for (uint32_t i = (seed * 0x9e3779b9u >> 8) % stride; i < count; i += stride) {
        uint32_t pair = args->pairs[first + i];
        uint32_t turn = ((pair - own_turn + half_bin) & ((1u << TURN_BITS) - 1)) * PAIR_TURNS >> TURN_BITS;
        if (!args->problem.is_flat || turn == 0)
            ADD_VOTE(&votes[(pair >> TURN_BITS) * PAIR_TURNS + turn]);
    }
}

/* The most votes of a target's point, above their turn. A turn counts twice, and its two neighbours once. A scan's pair
 * gives at most MOST_VOTERS, so they fit. */
DEVICE uint32_t best_turn(const uint32_t votes[PAIR_TURNS])
{
    const uint32_t last = PAIR_TURNS - 1;
    uint32_t best = (2 * votes[0] + votes[1] + votes[last]) * PAIR_TURNS;
    uint32_t at_last = (2 * votes[last] + votes[0] + votes[last - 1]) * PAIR_TURNS + last;
    for (uint32_t turn = 1; turn < last; turn++) {
        uint32_t entry = (2 * votes[turn] + votes[turn + 1] + votes[turn - 1]) * PAIR_TURNS + turn;
        best = entry > best ? entry : best;
    }
    return at_last > best ? at_last : best;
}

GROUP_KERNEL(hold_ballots, args, in_batch, BALLOT_THREADS, char, unused)
{
    const PairProblem *problem = &args->problem;
    int ballot = args->first_ballot + (int)in_batch, places = problem->target_count * PAIR_TURNS;
    uint32_t *votes = args->votes + in_batch * places;
    FOR_EACH_THREAD (thread)
        for (int place = thread; place < places; place += BALLOT_THREADS)
            votes[place] = 0;
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        for (int first = thread * PAIR_RUN; first < problem->scan_count; first += BALLOT_THREADS * PAIR_RUN) {
            uint32_t features[PAIR_RUN], turns[PAIR_RUN], seed = (uint32_t)(in_batch * problem->scan_count + first);
            int count = min_i(PAIR_RUN, problem->scan_count - first);
            describe_run(problem, problem->scan[ballot / 2], problem->scan + first, count, ballot % 2 ? -1 : 1,
                         features, turns);
            for (int i = 0; i < count; i++)
                if (features[i] != PAIR_FEATURES)
                    cast_votes(args, features[i], turns[i], seed + (uint32_t)i, votes);
        }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        uint64_t winner = 0;
        for (int place = thread * PAIR_TURNS; place < places; place += (int)BALLOT_THREADS * PAIR_TURNS) {
            uint32_t best = best_turn(votes + place);
            uint64_t entry = (uint64_t)(best / PAIR_TURNS) << 32 | ((uint32_t)place + best % PAIR_TURNS);
            winner = entry > winner ? entry : winner;
        }
        atomic_max_u64(&args->winners[ballot], winner);
    }
}
