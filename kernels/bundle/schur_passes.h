/* The kernels that visit every observation, in the notation of schur.h. In a pass over points, a thread walks one
 * track. In a pass over cameras, a thread group sums one split of a camera's observations.
 *
 * This file is compiled for each width, by narrow_, medium_ and wide_kernels.c. They define COLUMNS, the width of Jc,
 * and PASS, which gives each kernel its name for that width. */
#include "kernels/bundle/schur.h"

/* These expand the name before it is pasted. */
#define PASS_KERNEL(name, ...) KERNEL(name, __VA_ARGS__)
#define PASS_GROUP_KERNEL(name, ...) GROUP_KERNEL(name, __VA_ARGS__)

DEVICE Pixel pixel_for_jacobians(const DeviceBundle *bundle, uint32_t observation)
{
    Pixel unused = {{0, 0}};
    return COLUMNS != NARROW_COLUMNS && bundle->jacobians_need_pixels ? bundle->tracks.pixels[observation].pixel
                                                                      : unused;
}

DEVICE double root_of(const DeviceBundle *bundle, uint32_t observation)
{
    return bundle->roots ? bundle->roots[observation] : 1;
}

/* Where a point's observations begin, for a pass that needs to know only if it reads pixels or roots. */
DEVICE uint32_t start_for_jacobians(const DeviceBundle *bundle, uint32_t point)
{
    return bundle->jacobians_need_pixels || bundle->roots ? bundle->tracks.point_starts[point] : 0;
}

DEVICE double row_times(const double *row, const BlockVector *direction)
{
    double sum = 0;
    UNROLL
    for (int column = 0; column < COLUMNS; column++)
        sum = fma(row[column], direction->at[column], sum);
    return sum;
}

enum { MOST_HALVINGS = 10 };

/* With its prior, if it is a control point. That fixes its depth, so its steps need no bend. */
INLINED_DEVICE TrackFit fit_point(const DeviceBundle *bundle, const Track *track, int64_t point, DVec3 at, float *roots)
{
    TrackFit fit = track_fit(track, at, bundle->loss, COLUMNS, roots);
    const Prior *prior = point_prior(bundle, point);
    if (prior) {
        point_system_add_prior(&fit.system, prior_weights(bundle, prior, at), dvec3_sub(at, prior->position));
        fit.cost += prior_cost(prior, at);
        fit.squares = 0;
        fit.bend = dvec3(0, 0, 0);
    }
    return fit;
}

/* V = L Lᵀ, L⁻¹ gp, and the observations' roots. */
PASS_KERNEL(PASS(bundle_factor_points), args, point)
{
    const DeviceBundle *bundle = &args->bundle;
    bool is_free = point_is_free(bundle, point);
    if (!is_free && !bundle->roots)
        return;
    Track track = track_of(bundle, bundle->cameras, point);
    DVec3 at = bundle->points[point].at;
    TrackFit fit =
        fit_point(bundle, &track, point, at, bundle->roots ? bundle->roots + bundle->tracks.point_starts[point] : NULL);
    if (is_free)
        bundle->factors[point] = track_factor(&track, &fit, at, bundle->reach, args->damping);
}

typedef struct {
    DVec3 pull; /* L⁻¹ Wᵀ direction */
    DVec3 bend;
    int behind; /* as in a TrackFit */
} Coupling;

INLINED_DEVICE Coupling point_coupling(const DeviceBundle *bundle, int64_t point, const BlockVector *direction)
{
    const Tracks *tracks = &bundle->tracks;
    uint32_t begin = tracks->point_starts[point], end = tracks->point_starts[point + 1];
    DVec3 at = bundle->points[point].at;
    Coupling sum = {dvec3(0, 0, 0), dvec3(0, 0, 0), 0};
    for (uint32_t observation = begin; observation < end; observation++) {
        uint32_t camera = tracks->cameras[observation];
        Linearization linear;
        linearize(&bundle->cameras[camera], at, pixel_for_jacobians(bundle, observation), root_of(bundle, observation),
                  COLUMNS, &linear);
        UNROLL
        for (int i = 0; i < 2; i++)
            sum.pull = dvec3_add_scaled(sum.pull, linear.j_point[i], row_times(linear.j_camera[i], &direction[camera]));
        sum.bend = dvec3_add(sum.bend, bend_toward(&bundle->cameras[camera], at));
        sum.behind += linear.depth <= 0;
    }
    sum.pull = solve_lower(&bundle->factors[point], sum.pull);
    sum.bend = dvec3_scale(sum.bend, point_prior(bundle, point) ? 0 : 1 / (float)(end - begin));
    return sum;
}

/* The first half of a product with S: work = -V⁻¹ Wᵀ direction. */
PASS_KERNEL(PASS(bundle_product_points), args, point)
{
    const DeviceBundle *bundle = &args->bundle;
    if (!*args->skip)
        bundle->points[point].work =
            dvec3_scale(solve_upper(&bundle->factors[point], point_coupling(bundle, point, args->direction).pull), -1);
}

/* Back-substitution: the point takes its step y, then a Gauss-Newton step of its own at the trial cameras, if that
 * lowers its cost. These embedded point iterations let the cameras take longer steps (Jeong et al. 2010).
 *
 * No step may take it behind a camera, even where that would count: the cost has a pole at the camera's plane, and a
 * point that has jumped it never comes back. */
DEVICE Totals move_point(const DeviceBundle *bundle, int64_t point, double damping)
{
    PointState *state = &bundle->points[point];
    PointFactor factor = bundle->factors[point];
    Track track = track_of(bundle, bundle->trial_cameras, point);
    Totals totals = {INFINITY, 0, dvec3_dot(factor.gradient, factor.gradient) / 2};
    int most_behind = bundle->forbids_behind ? 0 : track.count;
    DVec3 at = state->at;
    if (factor.inverse[0] != 0) {
        Coupling coupling = point_coupling(bundle, point, bundle->steps);
        DVec3 step = solve_upper(&factor, dvec3_add(factor.gradient, coupling.pull));
        most_behind = coupling.behind;
        TrackFit fit;
        int halvings = 0;
        do { /* one point that lands behind a camera should not spoil the step of all */
            at = track_step(&track, &factor, coupling.bend, bundle->reach, state->at,
                            dvec3_scale(step, -1. / (1 << halvings)));
            fit = fit_point(bundle, &track, point, at, NULL);
        } while (fit.behind > most_behind && ++halvings <= MOST_HALVINGS);
        state->work = at;
        totals.cost = fit.behind > most_behind ? INFINITY : fit.cost;
        totals.squares = fit.squares;
        factor = point_system_factor(&fit.system, damping);
        at = track_step(&track, &factor, fit.bend, bundle->reach, at,
                        dvec3_scale(solve_upper(&factor, factor.gradient), -1));
    }
    TrackFit further = fit_point(bundle, &track, point, at, NULL);
    if (further.behind <= most_behind && further.cost <= totals.cost &&
        (isinf(totals.cost) || !is_nearer_than(&further, LEAST_NEARNESS))) {
        state->work = at;
        totals.cost = further.cost;
        totals.squares = further.squares;
    }
    return totals;
}

PASS_GROUP_KERNEL(PASS(bundle_move_points), args, group, POINT_GROUP, GroupTotals, shared)
{
    const DeviceBundle *bundle = &args->bundle;
    FOR_EACH_THREAD (thread) {
        int64_t point = group * POINT_GROUP + thread;
        Totals none = {0};
        shared->of[thread] = point < bundle->point_count ? move_point(bundle, point, args->damping) : none;
    }
    group_totals_store(shared, &bundle->totals[1 + group], POINT_GROUP);
}

/* Blocks of S are summed in rounds of two phases. First each thread computes one term into shared memory. Then the
 * threads form teams of COLUMNS: a team sums its share of the terms, with one row of the block to each thread. */
enum { TEAMS = SUM_THREADS / COLUMNS, ROUND_TERMS = TEAMS * COLUMNS };

/* A term of a block of S, as the product leftᵀ right. The last column of `right` gives the term of g. */
typedef struct {
    alignas(16) double right[2][COLUMNS + 1];
    double left[2][COLUMNS];
} SchurTerm;

typedef struct {
    double at[COLUMNS + ROW_EXTRAS];
} BlockRow;

/* What two observations of a point add to S: -Jcᵀ Jp V⁻¹ Jp'ᵀ Jc', and Jcᵀ Jc besides if they are the `same` one. */
INLINED_DEVICE void schur_term(const Linearization *first, const Linearization *second, const PointFactor *factor,
                               bool same, SchurTerm *term)
{
    DVec3 across[2] = {solve_lower(factor, second->j_point[0]), solve_lower(factor, second->j_point[1])};
    UNROLL
    for (int i = 0; i < 2; i++) {
        DVec3 along = same ? across[i] : solve_lower(factor, first->j_point[i]);
        double mix[2] = {(same && i == 0) - dvec3_dot(along, across[0]),
                         (same && i == 1) - dvec3_dot(along, across[1])};
        UNROLL
        for (int column = 0; column < COLUMNS; column++) {
            term->left[i][column] = first->j_camera[i][column];
            term->right[i][column] = fma(mix[0], second->j_camera[0][column], mix[1] * second->j_camera[1][column]);
        }
        term->right[i][COLUMNS + ROW_GRADIENT] = same ? first->error[i] - dvec3_dot(along, factor->gradient) : 0;
    }
}

INLINED_DEVICE void block_row_add(BlockRow *sum, const SchurTerm *term, int row)
{
    double x = term->left[0][row], y = term->left[1][row];
    VECTORIZE
    for (int column = 0; column <= COLUMNS + ROW_GRADIENT; column++)
        sum->at[column] = fma(x, term->right[0][column], fma(y, term->right[1][column], sum->at[column]));
    sum->at[COLUMNS + ROW_DIAGONAL] = fma(x, x, fma(y, y, sum->at[COLUMNS + ROW_DIAGONAL]));
}

enum { PRODUCT_THREADS = 64 };

/* Where a group's share of its camera's observations begins; the next split's start is where it ends. */
DEVICE uint32_t split_start(const DeviceBundle *bundle, int camera, int split)
{
    const uint32_t *starts = bundle->tracks.camera_starts + camera;
    return starts[0] + (uint32_t)((uint64_t)(starts[1] - starts[0]) * split / bundle->splits);
}

typedef struct {
    double of[COLUMNS][PRODUCT_THREADS + 1];
} ProductShared;

/* The second half: S direction = U direction + W work = Σ Jcᵀ (Jc direction + Jp work). */
PASS_GROUP_KERNEL(PASS(bundle_product_cameras), args, group, PRODUCT_THREADS, ProductShared, shared)
{
    if (*args->skip)
        return;
    const DeviceBundle *bundle = &args->bundle;
    int camera = (int)group / bundle->splits, split = (int)group % bundle->splits;
    uint32_t begin = split_start(bundle, camera, split), end = split_start(bundle, camera, split + 1);
    FOR_EACH_THREAD (thread) {
        double sum[COLUMNS] = {0};
        for (uint32_t entry = begin + thread; entry < end; entry += PRODUCT_THREADS) {
            PointState point = bundle->points[bundle->tracks.points[entry]];
            Pixel pixel = {{0, 0}};
            if (COLUMNS != NARROW_COLUMNS && bundle->jacobians_need_pixels)
                pixel = bundle->tracks.pixels[bundle->tracks.observations[entry]].pixel;
            Linearization linear;
            linearize(&bundle->cameras[camera], point.at, pixel, bundle->roots ? bundle->roots_by_camera[entry] : 1,
                      COLUMNS, &linear);
            UNROLL
            for (int i = 0; i < 2; i++) {
                double change =
                    row_times(linear.j_camera[i], &args->direction[camera]) + dvec3_dot(linear.j_point[i], point.work);
                UNROLL
                for (int column = 0; column < COLUMNS; column++)
                    sum[column] = fma(linear.j_camera[i][column], change, sum[column]);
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
            bundle->partial_sums[group * COLUMNS + thread] = sum;
        }
}

typedef union {
    SchurTerm terms[ROUND_TERMS];
    BlockRow rows[TEAMS][COLUMNS];
} DiagonalShared;

/* The camera's diagonal block of S, its part of g, and the diagonal of U. */
PASS_GROUP_KERNEL(PASS(bundle_diagonal_blocks), args, group, ROUND_TERMS, DiagonalShared, shared)
{
    const DeviceBundle *bundle = &args->bundle;
    int camera = (int)group / bundle->splits, split = (int)group % bundle->splits;
    uint32_t begin = split_start(bundle, camera, split), end = split_start(bundle, camera, split + 1);
    const BlockRow zero = {{0}};
    PER_THREAD(BlockRow, sum);
    FOR_EACH_THREAD (thread)
        MINE(sum, thread) = zero;
    for (; begin < end; begin += ROUND_TERMS) {
        int count = (int)min_i64(end - begin, ROUND_TERMS);
        FOR_EACH_THREAD (thread)
            if (thread < count) {
                uint32_t point = bundle->tracks.points[begin + thread];
                PointFactor factor = bundle->factors[point];
                uint32_t observation = bundle->tracks.observations[begin + thread];
                double root = root_of(bundle, observation);
                if (bundle->roots)
                    bundle->roots_by_camera[begin + thread] = (float)root;
                Linearization linear;
                linearize(&bundle->cameras[camera], bundle->points[point].at, bundle->tracks.pixels[observation].pixel,
                          root, COLUMNS, &linear);
                schur_term(&linear, &linear, &factor, true, &shared->terms[thread]);
            }
        GROUP_SYNC();
        FOR_EACH_THREAD (thread)
            for (int term = thread / COLUMNS; term < count; term += TEAMS)
                block_row_add(&MINE(sum, thread), &shared->terms[term], thread % COLUMNS);
        GROUP_SYNC();
    }
    FOR_EACH_THREAD (thread)
        shared->rows[thread / COLUMNS][thread % COLUMNS] = MINE(sum, thread);
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        for (int entry = thread; entry < block_sum_count(COLUMNS); entry += ROUND_TERMS) {
            double total = 0;
            for (int team = 0; team < TEAMS; team++)
                total += shared->rows[team][entry / (COLUMNS + ROW_EXTRAS)].at[entry % (COLUMNS + ROW_EXTRAS)];
            bundle->partial_sums[group * block_sum_count(COLUMNS) + entry] = total;
        }
}

#ifdef __CUDACC__ /* The rest of S, for the direct solver: each pair of observations adds one term. */

#define NO_CAMERAS UINT32_MAX

/* Returns the pair's two cameras, as its key holds them. */
INLINED_DEVICE uint32_t pair_term(const DeviceBundle *bundle, const Pairs *pairs, int64_t pair, SchurTerm *term)
{
    uint64_t key = pairs->keys[pair];
    uint32_t point = pairs->points[pair], cameras = (uint32_t)key, count = (uint32_t)bundle->camera_count;
    uint32_t start = start_for_jacobians(bundle, point);
    DVec3 at = bundle->points[point].at;
    PointFactor factor = bundle->factors[point];
    Linearization first, second;
    uint32_t one = start + (uint16_t)(key >> 48), other = start + (uint16_t)(key >> 32);
    linearize(&bundle->cameras[cameras / count], at, pixel_for_jacobians(bundle, one), root_of(bundle, one), COLUMNS,
              &first);
    linearize(&bundle->cameras[cameras % count], at, pixel_for_jacobians(bundle, other), root_of(bundle, other),
              COLUMNS, &second);
    schur_term(&first, &second, &factor, false, term);
    return cameras;
}

typedef struct {
    BlockRow row;
    uint32_t cameras;
} PairSum;

typedef struct {
    SchurTerm terms[ROUND_TERMS];
    uint32_t cameras[ROUND_TERMS];
} PairShared;

/* Adds the sum so far to the matrix, and starts a sum for other cameras. */
INLINED_DEVICE void pair_sum_restart(const SchurArgs *args, PairSum *sum, int row, uint32_t cameras)
{
    uint32_t count = (uint32_t)args->bundle.camera_count;
    if (sum->cameras != NO_CAMERAS)
        matrix_add_row(&args->matrix, &args->bundle, sum->cameras / count, row, sum->cameras % count, sum->row.at,
                       COLUMNS, 1);
    PairSum fresh = {{{0}}, cameras};
    *sum = fresh;
}

/* Each team takes a contiguous run of pairs, so that it seldom changes cameras. */
PASS_GROUP_KERNEL(PASS(bundle_pair_blocks), args, group, ROUND_TERMS, PairShared, shared)
{
    const PairSum none = {{{0}}, NO_CAMERAS};
    PER_THREAD(PairSum, sum);
    FOR_EACH_THREAD (thread)
        MINE(sum, thread) = none;
    for (int round = 0; round < PAIR_ROUNDS; round++) {
        FOR_EACH_THREAD (thread) {
            int64_t pair = ((group * TEAMS + thread / COLUMNS) * PAIR_ROUNDS + round) * COLUMNS + thread % COLUMNS;
            shared->cameras[thread] = pair < args->matrix.pairs.count
                                          ? pair_term(&args->bundle, &args->matrix.pairs, pair, &shared->terms[thread])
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

#else /* The same on the CPU, where pairs of the same two cameras fill the lanes of vector registers. */

enum { SIMD_WIDTH = 4, BATCH = 8 * SIMD_WIDTH };

/* Pairs of the same cameras, gathered so that each of their numbers is an array. */
typedef struct {
    double at[3][BATCH], inverse[6][BATCH], pixels[2][2][BATCH], roots[2][BATCH];
} PairBatch;

typedef struct {
    double left[2][COLUMNS][BATCH], right[2][COLUMNS][BATCH];
} TermBatch;

typedef struct {
    double at[COLUMNS][COLUMNS][SIMD_WIDTH];
} BlockSums;

/* Pads the batch to whole vectors with the last pair, at a weight of zero. */
static void gather_pairs(const DeviceBundle *bundle, const Pairs *pairs, int64_t first, int count, int padded,
                         PairBatch *batch)
{
    for (int k = 0; k < padded; k++) {
        int64_t pair = first + min_i(k, count - 1);
        uint32_t point = pairs->points[pair];
        uint32_t start = start_for_jacobians(bundle, point);
        for (int axis = 0; axis < 3; axis++)
            batch->at[axis][k] = dvec3_at(bundle->points[point].at, axis);
        for (int i = 0; i < 6; i++)
            batch->inverse[i][k] = k < count ? bundle->factors[point].inverse[i] : 0;
        for (int side = 0; side < 2; side++) {
            uint32_t observation = start + (uint16_t)(pairs->keys[pair] >> (48 - 16 * side));
            Pixel pixel = pixel_for_jacobians(bundle, observation);
            batch->roots[side][k] = root_of(bundle, observation);
            batch->pixels[side][0][k] = pixel.xy[0];
            batch->pixels[side][1][k] = pixel.xy[1];
        }
    }
}

static void find_terms(const Camera *restrict cameras, const PairBatch *restrict batch, int count,
                       TermBatch *restrict terms)
{
    for (int k = 0; k < count; k++) {
        DVec3 at = dvec3(batch->at[0][k], batch->at[1][k], batch->at[2][k]);
        Linearization first, second;
        linearize(&cameras[0], at, (Pixel){{batch->pixels[0][0][k], batch->pixels[0][1][k]}}, batch->roots[0][k],
                  COLUMNS, &first);
        linearize(&cameras[1], at, (Pixel){{batch->pixels[1][0][k], batch->pixels[1][1][k]}}, batch->roots[1][k],
                  COLUMNS, &second);
        PointFactor factor;
        UNROLL
        for (int i = 0; i < 6; i++)
            factor.inverse[i] = batch->inverse[i][k];
        SchurTerm term;
        schur_term(&first, &second, &factor, false, &term);
        UNROLL
        for (int column = 0; column < COLUMNS; column++) {
            UNROLL
            for (int i = 0; i < 2; i++) {
                terms->left[i][column][k] = term.left[i][column];
                terms->right[i][column][k] = term.right[i][column];
            }
        }
    }
}

static void add_terms(const TermBatch *restrict terms, int count, BlockSums *restrict sums)
{
    for (int row = 0; row < COLUMNS; row++)
        for (int first = 0; first < count; first += SIMD_WIDTH) {
            VECTORIZE
            for (int lane = 0; lane < SIMD_WIDTH; lane++) {
                double x = terms->left[0][row][first + lane], y = terms->left[1][row][first + lane];
                UNROLL
                for (int column = 0; column < COLUMNS; column++) {
                    double *sum = &sums->at[row][column][lane];
                    *sum = fma(x, terms->right[0][column][first + lane],
                               fma(y, terms->right[1][column][first + lane], *sum));
                }
            }
        }
}

/* The pairs from `begin` to `end` are all of the same cameras. */
static void sum_pair_block(const SchurArgs *args, int64_t begin, int64_t end)
{
    const DeviceBundle *bundle = &args->bundle;
    uint32_t cameras = (uint32_t)args->matrix.pairs.keys[begin], camera_count = (uint32_t)bundle->camera_count;
    const Camera both[2] = {bundle->cameras[cameras / camera_count], bundle->cameras[cameras % camera_count]};
    BlockSums sums = {0};
    for (int64_t first = begin; first < end; first += BATCH) {
        int count = (int)min_i64(end - first, BATCH), padded = (count + SIMD_WIDTH - 1) & -SIMD_WIDTH;
        PairBatch batch;
        TermBatch terms;
        gather_pairs(bundle, &args->matrix.pairs, first, count, padded, &batch);
        find_terms(both, &batch, padded, &terms);
        add_terms(&terms, padded, &sums);
    }
    for (int row = 0; row < COLUMNS; row++) {
        double values[COLUMNS] = {0};
        for (int column = 0; column < COLUMNS; column++)
            for (int lane = 0; lane < SIMD_WIDTH; lane++)
                values[column] += sums.at[row][column][lane];
        matrix_add_row(&args->matrix, bundle, cameras / camera_count, row, cameras % camera_count, values, COLUMNS, 1);
    }
}

#define PASS_CPU_KERNEL(name, ...) CPU_KERNEL(name, __VA_ARGS__)

/* A sum ends with its group, so that its rounding does not depend on how threads share the groups. */
PASS_CPU_KERNEL(PASS(bundle_pair_blocks), args, begin, end, 1)
{
    const Pairs *pairs = &args->matrix.pairs;
    for (int64_t group = begin; group < end; group++) {
        int64_t first = group * pair_group_size(COLUMNS),
                stop = min_i64(first + pair_group_size(COLUMNS), pairs->count);
        for (int64_t pair = first + 1; pair <= stop; pair++)
            if (pair == stop || (uint32_t)pairs->keys[pair] != (uint32_t)pairs->keys[first]) {
                sum_pair_block(args, first, pair);
                first = pair;
            }
    }
}

#endif
