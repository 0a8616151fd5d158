#include "kernels/clouds/point_pairs.h"

#include "kernels/backend/compute.h"

enum { MOST_PAIRS = PAIRS_MOST_TARGET_POINTS * PAIRS_MOST_TARGET_POINTS, MOST_BALLOTS = 2 * PAIRS_MOST_REFERENCES };
enum { BATCH_BALLOTS = 64, FEATURE_BITS = 17 };

_Static_assert(PAIR_FEATURES < 1 << FEATURE_BITS, "the sort covers every feature");

size_t poses_from_pairs_bytes(void)
{
    size_t votes = (size_t)BATCH_BALLOTS * PAIRS_MOST_TARGET_POINTS * PAIR_TURNS * sizeof(uint32_t);
    return (PAIRS_MOST_TARGET_POINTS + PAIRS_MOST_SCAN_POINTS) * sizeof(Surfel) + MOST_BALLOTS * sizeof(uint64_t) +
           (2 * (size_t)MOST_PAIRS + PAIR_FEATURES + 1) * sizeof(uint32_t) +
           max_size(compute_sort_bytes(sizeof(uint32_t), MOST_PAIRS), votes);
}

static Status sort_pairs(Compute *compute, PairArgs *args)
{
    int64_t pairs = (int64_t)args->problem.target_count * args->problem.target_count;
    compute_stage(compute, "sort pairs");
    TRY(DEVICE_NEW(compute, "pair features", pairs, &args->features));
    TRY(DEVICE_NEW(compute, "pairs", pairs, &args->pairs));
    TRY(DEVICE_NEW(compute, "feature starts", PAIR_FEATURES + 1, &args->starts));
    LAUNCH(compute, describe_pairs, pairs, args);
    TRY(COMPUTE_SORT(compute, &args->features, &args->pairs, pairs, FEATURE_BITS));
    LAUNCH(compute, find_features, PAIR_FEATURES + 1, args);
    return STATUS_OK;
}

static Status vote(Compute *compute, PairArgs *args, int ballots, uint64_t *winners)
{
    int64_t points = args->problem.target_count;
    compute_stage(compute, "vote");
    TRY(DEVICE_NEW(compute, "votes", BATCH_BALLOTS * points * PAIR_TURNS, &args->votes));
    TRY(DEVICE_NEW(compute, "winners", ballots, &args->winners));
    compute_fill(compute, args->winners, 0, (size_t)ballots * sizeof *winners);
    for (; args->first_ballot < ballots; args->first_ballot += BATCH_BALLOTS) {
        TRY(compute_progress(compute, 0));
        LAUNCH(compute, hold_ballots, min_i(BATCH_BALLOTS, ballots - args->first_ballot), args);
    }
    return compute_download(compute, winners, args->winners, (size_t)ballots * sizeof *winners);
}

/* Its x is the normal, and its y is turned about that. */
static Affine frame_at(Vec3 at, Vec3 normal, double turn)
{
    DVec3 x = dvec3_unit(dvec3_from(normal)), origin = dvec3_from(turn_origin(normal));
    DVec3 across = dvec3_unit(dvec3_cross(x, origin));
    DVec3 y = dvec3_add_scaled(dvec3_scale(dvec3_cross(across, x), cos(turn)), across, sin(turn));
    return affine_from_columns(x, y, dvec3_cross(x, y), dvec3_from(at));
}

static Pose pose_of_winner(const PairProblem *problem, int ballot, uint32_t place)
{
    Surfel from = problem->scan[ballot / 2], to = problem->target[place / PAIR_TURNS];
    float sign = ballot % 2 ? -1 : 1;
    Affine own = frame_at(from.at, vec3_scale(from.normal, sign), 0), into_frame = affine_inverse(&own);
    Affine there = frame_at(to.at, to.normal, 2 * PI * (place % PAIR_TURNS) / PAIR_TURNS);
    return (Pose){affine_compose(&there, &into_frame), .sign = sign};
}

Status poses_from_pairs(Compute *compute, const PairProblem *problem, Pose *poses, int *count)
{
    int64_t mark = compute_mark(compute);
    int ballots = min_i(2 * problem->scan_count, MOST_BALLOTS);
    uint64_t winners[MOST_BALLOTS];
    PairArgs args = {*problem};
    TRY(compute_upload_new(compute, "thinned target", problem->target, (size_t)problem->target_count * sizeof(Surfel),
                           &args.problem.target));
    TRY(compute_upload_new(compute, "thinned scan", problem->scan, (size_t)problem->scan_count * sizeof(Surfel),
                           &args.problem.scan));
    TRY(sort_pairs(compute, &args));
    TRY(vote(compute, &args, ballots, winners));
    compute_free_since(compute, mark);
    *count = 0;
    for (int ballot = 0; ballot < ballots; ballot++)
        if (winners[ballot] >> 32)
            poses[(*count)++] = pose_of_winner(problem, ballot, (uint32_t)winners[ballot]);
    return STATUS_OK;
}
