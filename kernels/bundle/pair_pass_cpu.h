/* The blocks between cameras on the CPU: pairs of the same two cameras lie side by side in vector registers. */
#include "kernels/bundle/block_term.h"

enum { ABREAST = 4, BATCH = 8 * ABREAST };

/* Pairs of the same cameras, gathered so that each of their numbers is an array. */
typedef struct {
    double at[3][BATCH], inverse[6][BATCH], seen[2][2][BATCH];
} PairBatch;

typedef struct {
    double left[2][COLUMNS][BATCH], right[2][COLUMNS][BATCH];
} TermBatch;

typedef struct {
    double at[COLUMNS][COLUMNS][ABREAST];
} BlockSums;

/* Pads the batch to whole vectors with the last pair, at a weight of zero. */
static void gather_pairs(const Scene *scene, const Pairs *pairs, int64_t first, int count, int padded, PairBatch *batch)
{
    for (int k = 0; k < padded; k++) {
        int64_t pair = first + min_i(k, count - 1);
        uint32_t point = pairs->points[pair];
        uint32_t start = scene->slopes_need_pixels ? scene->tracks.point_starts[point] : 0;
        for (int axis = 0; axis < 3; axis++)
            batch->at[axis][k] = dvec3_at(scene->points[point].at, axis);
        for (int i = 0; i < 6; i++)
            batch->inverse[i][k] = k < count ? scene->factors[point].inverse[i] : 0;
        for (int side = 0; side < 2; side++) {
            Pixel seen = pixel_for_slopes(scene, start + (uint16_t)(pairs->keys[pair] >> (48 - 16 * side)));
            batch->seen[side][0][k] = seen.xy[0];
            batch->seen[side][1][k] = seen.xy[1];
        }
    }
}

static void find_terms(const View *restrict views, Loss loss, const PairBatch *restrict batch, int count,
                       TermBatch *restrict terms)
{
    for (int k = 0; k < count; k++) {
        DVec3 at = dvec3(batch->at[0][k], batch->at[1][k], batch->at[2][k]);
        Linear first, second;
        linearize(&views[0], at, (Pixel){{batch->seen[0][0][k], batch->seen[0][1][k]}}, loss, COLUMNS, &first);
        linearize(&views[1], at, (Pixel){{batch->seen[1][0][k], batch->seen[1][1][k]}}, loss, COLUMNS, &second);
        PointFactor factor;
        UNROLL
        for (int i = 0; i < 6; i++)
            factor.inverse[i] = batch->inverse[i][k];
        BlockTerm term;
        block_term(&first, &second, &factor, false, &term);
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
        for (int first = 0; first < count; first += ABREAST) {
            VECTORIZE
            for (int lane = 0; lane < ABREAST; lane++) {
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
static void couple_cameras(const PassArgs *args, int64_t begin, int64_t end)
{
    const Scene *scene = &args->scene;
    uint32_t cameras = (uint32_t)args->matrix.pairs.keys[begin], camera_count = (uint32_t)scene->camera_count;
    const View views[2] = {scene->views[cameras / camera_count], scene->views[cameras % camera_count]};
    BlockSums sums = {0};
    for (int64_t first = begin; first < end; first += BATCH) {
        int count = (int)min_i64(end - first, BATCH), padded = (count + ABREAST - 1) & -ABREAST;
        PairBatch batch;
        TermBatch terms;
        gather_pairs(scene, &args->matrix.pairs, first, count, padded, &batch);
        find_terms(views, scene->loss, &batch, padded, &terms);
        add_terms(&terms, padded, &sums);
    }
    for (int row = 0; row < COLUMNS; row++) {
        double values[COLUMNS] = {0};
        for (int column = 0; column < COLUMNS; column++)
            for (int lane = 0; lane < ABREAST; lane++)
                values[column] += sums.at[row][column][lane];
        matrix_add_row(&args->matrix, scene, cameras / camera_count, row, cameras % camera_count, values, COLUMNS,
                       false);
    }
}

#define PASS_CPU_KERNEL(name, ...) CPU_KERNEL(name, __VA_ARGS__)

/* A sum ends with its group, so that its rounding does not depend on how threads share the groups. */
PASS_CPU_KERNEL(PASS(bundle_couple), args, begin, end, 1)
{
    const Pairs *pairs = &args->matrix.pairs;
    for (int64_t group = begin; group < end; group++) {
        int64_t first = group * pair_group_size(COLUMNS),
                stop = min_i64(first + pair_group_size(COLUMNS), pairs->count);
        for (int64_t pair = first + 1; pair <= stop; pair++)
            if (pair == stop || (uint32_t)pairs->keys[pair] != (uint32_t)pairs->keys[first]) {
                couple_cameras(args, first, pair);
                first = pair;
            }
    }
}
