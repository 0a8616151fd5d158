/* The passes in which a group sums over the observations of one camera, or over those that two cameras share. */
#include "kernels/bundle/pass_common.h"

enum { LANES = BLOCK_THREADS / COLUMNS, ROUND_TERMS = LANES * COLUMNS, PRODUCT_THREADS = 64 };

DEVICE Pixel camera_pixel(const Tracks *tracks, uint32_t entry)
{
    return tracks->camera_pixels ? tracks->camera_pixels[entry].pixel : tracks->pixels[tracks->places[entry]].pixel;
}

/* Where a group's share of its camera's observations begins; the next split's start is where it ends. */
DEVICE uint32_t split_start(const Scene *scene, int camera, int split)
{
    const uint32_t *starts = scene->tracks.camera_starts + camera;
    return starts[0] + (uint32_t)((uint64_t)(starts[1] - starts[0]) * split / scene->splits);
}

typedef struct {
    double of[COLUMNS][PRODUCT_THREADS + 1];
} ProductShared;

PASS_GROUP_KERNEL(PASS(bundle_multiply), args, group, PRODUCT_THREADS, ProductShared, shared)
{
    if (*args->skip)
        return;
    const Scene *scene = &args->scene;
    int camera = (int)group / scene->splits, split = (int)group % scene->splits;
    uint32_t begin = split_start(scene, camera, split), end = split_start(scene, camera, split + 1);
    FOR_EACH_THREAD (thread) {
        double sum[COLUMNS] = {0};
        for (uint32_t entry = begin + thread; entry < end; entry += PRODUCT_THREADS) {
            PointState point = scene->points[scene->tracks.points[entry]];
            Pixel pixel = {{0, 0}};
            if (scene->slopes_need_pixels)
                pixel = camera_pixel(&scene->tracks, entry);
            Linear linear;
            linearize(&scene->views[camera], point.at, pixel, scene->loss, COLUMNS, &linear);
            UNROLL
            for (int i = 0; i < 2; i++) {
                double change =
                    row_times(linear.by_camera[i], &args->motion[camera]) + dvec3_dot(linear.by_point[i], point.work);
                UNROLL
                for (int column = 0; column < COLUMNS; column++)
                    sum[column] = fma(linear.by_camera[i][column], change, sum[column]);
            }
        }
        UNROLL
        for (int column = 0; column < COLUMNS; column++)
            shared->of[column][thread] = sum[column];
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        if (thread < COLUMNS) {
            double sum = 0;
            for (int other = 0; other < PRODUCT_THREADS; other++)
                sum += shared->of[thread][other];
            scene->partial_sums[group * COLUMNS + thread] = sum;
        }
}

/* One term leftᵀ right of a block. The last column of `right` gives the gradient. */
typedef struct {
    alignas(16) double right[2][COLUMNS + 1];
    double left[2][COLUMNS];
} BlockTerm;

typedef struct {
    double at[COLUMNS + ROW_EXTRAS];
} BlockRow;

/* The term that two observations of a point give: -Cᵀ P V⁻¹ P'ᵀ C', and Cᵀ C besides if they are the `same` one. */
INLINED_DEVICE void block_term(const Linear *first, const Linear *second, const PointFactor *factor, bool same,
                               BlockTerm *term)
{
    DVec3 across[2] = {factor_apply(factor, second->by_point[0]), factor_apply(factor, second->by_point[1])};
    UNROLL
    for (int i = 0; i < 2; i++) {
        DVec3 along = same ? across[i] : factor_apply(factor, first->by_point[i]);
        double mix[2] = {(same && i == 0) - dvec3_dot(along, across[0]),
                         (same && i == 1) - dvec3_dot(along, across[1])};
        UNROLL
        for (int column = 0; column < COLUMNS; column++) {
            term->left[i][column] = first->by_camera[i][column];
            term->right[i][column] = fma(mix[0], second->by_camera[0][column], mix[1] * second->by_camera[1][column]);
        }
        term->right[i][COLUMNS + ROW_GRADIENT] = same ? first->error[i] - dvec3_dot(along, factor->gradient) : 0;
    }
}

INLINED_DEVICE void block_row_add(BlockRow *sum, const BlockTerm *term, int row)
{
    double x = term->left[0][row], y = term->left[1][row];
    VECTORIZE
    for (int column = 0; column <= COLUMNS + ROW_GRADIENT; column++)
        sum->at[column] = fma(x, term->right[0][column], fma(y, term->right[1][column], sum->at[column]));
    sum->at[COLUMNS + ROW_DIAGONAL] = fma(x, x, fma(y, y, sum->at[COLUMNS + ROW_DIAGONAL]));
}

typedef union {
    BlockTerm terms[ROUND_TERMS];
    BlockRow rows[LANES][COLUMNS];
} ReduceShared;

PASS_GROUP_KERNEL(PASS(bundle_reduce), args, group, ROUND_TERMS, ReduceShared, shared)
{
    const Scene *scene = &args->scene;
    int camera = (int)group / scene->splits, split = (int)group % scene->splits;
    uint32_t begin = split_start(scene, camera, split), end = split_start(scene, camera, split + 1);
    const BlockRow zero = {{0}};
    PER_THREAD(BlockRow, sum);
    FOR_EACH_THREAD (thread)
        MINE(sum, thread) = zero;
    for (; begin < end; begin += ROUND_TERMS) {
        int count = (int)min_i64(end - begin, ROUND_TERMS);
        FOR_EACH_THREAD (thread)
            if (thread < count) {
                uint32_t point = scene->tracks.points[begin + thread];
                PointFactor factor = scene->factors[point];
                Linear linear;
                linearize(&scene->views[camera], scene->points[point].at, camera_pixel(&scene->tracks, begin + thread),
                          scene->loss, COLUMNS, &linear);
                block_term(&linear, &linear, &factor, true, &shared->terms[thread]);
            }
        GROUP_SYNC();
        FOR_EACH_THREAD (thread)
            for (int term = thread / COLUMNS; term < count; term += LANES)
                block_row_add(&MINE(sum, thread), &shared->terms[term], thread % COLUMNS);
        GROUP_SYNC();
    }
    FOR_EACH_THREAD (thread)
        shared->rows[thread / COLUMNS][thread % COLUMNS] = MINE(sum, thread);
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        for (int entry = thread; entry < block_sum_count(COLUMNS); entry += ROUND_TERMS) {
            double total = 0;
            for (int lane = 0; lane < LANES; lane++)
                total += shared->rows[lane][entry / (COLUMNS + ROW_EXTRAS)].at[entry % (COLUMNS + ROW_EXTRAS)];
            scene->partial_sums[group * block_sum_count(COLUMNS) + entry] = total;
        }
}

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
