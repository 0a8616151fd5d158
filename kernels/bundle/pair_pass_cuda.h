/* The blocks between cameras on a GPU: threads take a pair each, and then a row of a block each. */
#include "kernels/bundle/block_term.h"

#define NO_CAMERAS UINT32_MAX

/* Returns the pair's two cameras, as its key holds them. */
INLINED_DEVICE uint32_t pair_term(const Scene *scene, const Pairs *pairs, int64_t pair, BlockTerm *term)
{
    uint64_t key = pairs->keys[pair];
    uint32_t point = pairs->points[pair], cameras = (uint32_t)key, count = (uint32_t)scene->camera_count;
    uint32_t start = scene->slopes_need_pixels ? scene->tracks.point_starts[point] : 0;
    DVec3 at = scene->points[point].at;
    PointFactor factor = scene->factors[point];
    Linear first, second;
    linearize(&scene->views[cameras / count], at, pixel_for_slopes(scene, start + (uint16_t)(key >> 48)), scene->loss,
              COLUMNS, &first);
    linearize(&scene->views[cameras % count], at, pixel_for_slopes(scene, start + (uint16_t)(key >> 32)), scene->loss,
              COLUMNS, &second);
    block_term(&first, &second, &factor, false, term);
    return cameras;
}

typedef struct {
    BlockRow row;
    uint32_t cameras;
} PairSum;

typedef struct {
    BlockTerm terms[ROUND_TERMS];
    uint32_t cameras[ROUND_TERMS];
} CoupleShared;

/* Hands in the sum so far, and starts one for other cameras. */
INLINED_DEVICE void pair_sum_restart(const PassArgs *args, PairSum *sum, int row, uint32_t cameras)
{
    uint32_t count = (uint32_t)args->scene.camera_count;
    if (sum->cameras != NO_CAMERAS)
        matrix_add_row(&args->matrix, &args->scene, sum->cameras / count, row, sum->cameras % count, sum->row.at,
                       COLUMNS, false);
    PairSum fresh = {{{0}}, cameras};
    *sum = fresh;
}

/* Each lane takes an unbroken run of pairs, so that it seldom changes cameras. */
PASS_GROUP_KERNEL(PASS(bundle_couple), args, group, ROUND_TERMS, CoupleShared, shared)
{
    const PairSum none = {{{0}}, NO_CAMERAS};
    PER_THREAD(PairSum, sum);
    FOR_EACH_THREAD (thread)
        MINE(sum, thread) = none;
    for (int round = 0; round < PAIR_ROUNDS; round++) {
        FOR_EACH_THREAD (thread) {
            int64_t pair = ((group * LANES + thread / COLUMNS) * PAIR_ROUNDS + round) * COLUMNS + thread % COLUMNS;
            shared->cameras[thread] = pair < args->matrix.pairs.count
                                          ? pair_term(&args->scene, &args->matrix.pairs, pair, &shared->terms[thread])
                                          : NO_CAMERAS;
        }
        GROUP_SYNC();
        FOR_EACH_THREAD (thread) {
            PairSum *mine = &MINE(sum, thread);
            int row = thread % COLUMNS, first = thread - row;
            for (int term = first; term < first + COLUMNS && shared->cameras[term] != NO_CAMERAS; term++) {
                if (shared->cameras[term] != mine->cameras)
                    pair_sum_restart(args, mine, row, shared->cameras[term]);
                block_row_add(&mine->row, &shared->terms[term], row);
            }
        }
        GROUP_SYNC();
    }
    FOR_EACH_THREAD (thread)
        pair_sum_restart(args, &MINE(sum, thread), thread % COLUMNS, NO_CAMERAS);
}
