/* Turns the passes' sums, which are for each split of each camera, into sums for each parameter block. A shared lens
 * gets the sum over its cameras. */
#include "kernels/bundle/schur.h"

typedef struct {
    DeviceBundle bundle;
    int width; /* sums to a block */
} SumArgs;

KERNEL_DECLARE(bundle_sum_splits, SumArgs);     /* each sum of each camera */
KERNEL_DECLARE(bundle_sum_lens_users, SumArgs); /* each sum of each shared lens */
KERNEL_DECLARE(bundle_damp, SchurArgs);         /* each column of each block */

enum { LENS_THREADS = 32 };

KERNEL(bundle_sum_splits, args, index)
{
    const DeviceBundle *bundle = &args->bundle;
    const double *parts =
        bundle->partial_sums + index / args->width * bundle->splits * args->width + index % args->width;
    double sum = 0;
    for (int split = 0; split < bundle->splits; split++)
        sum += parts[(int64_t)split * args->width];
    bundle->sums[index] = sum;
}

typedef struct {
    double of[LENS_THREADS];
} LensShared;

GROUP_KERNEL(bundle_sum_lens_users, args, group, LENS_THREADS, LensShared, shared)
{
    const DeviceBundle *bundle = &args->bundle;
    const int32_t *starts = bundle->lens_user_starts + group / args->width;
    FOR_EACH_THREAD (thread) {
        double sum = 0;
        for (int i = starts[0] + thread; i < starts[1]; i += LENS_THREADS)
            sum += bundle->sums[(int64_t)bundle->lens_users[i] * args->width + group % args->width];
        shared->of[thread] = sum;
    }
    double sum = group_sum(shared->of, LENS_THREADS);
    FOR_EACH_THREAD (thread)
        if (thread == 0)
            bundle->sums[(int64_t)bundle->camera_count * args->width + group] = sum;
}

/* Adds the cameras' priors and the damping, and zeroes the columns that are fixed or that nothing depends on. */
KERNEL(bundle_damp, args, index)
{
    const DeviceBundle *bundle = &args->bundle;
    int64_t block = index / bundle->columns;
    int column = (int)(index % bundle->columns), axis = column - COLUMN_CENTRE;
    const double *extras = block_row(bundle, block, column) + bundle->columns;
    double gradient = extras[ROW_GRADIENT], weight = 0;
    for (int i = axis >= 0 && axis < 3 ? first_prior(bundle, block) : -1; i >= 0; i = bundle->priors[i].next) {
        weight += dvec3_at(bundle->priors[i].weight, axis);
        gradient += dvec3_at(prior_gradient(&bundle->priors[i], bundle->cameras[block].centre), axis);
    }
    double diagonal = extras[ROW_DIAGONAL] + weight;
    bool is_unknown = bundle->free_columns[block] >> column & 1 && diagonal > 1e-200;
    bundle->gradients[block].at[column] = is_unknown ? gradient : 0;
    bundle->scales[block].at[column] = is_unknown ? inverse_root(diagonal) : 0;
    bundle->added_diagonal[block].at[column] = is_unknown ? weight + args->damping * diagonal : 0;
}

#ifndef __CUDACC__ /* The rest runs on the host. */

static void sum_blocks(Compute *compute, const DeviceBundle *bundle, int width)
{
    SumArgs args = {*bundle, width};
    LAUNCH(compute, bundle_sum_splits, (int64_t)bundle->camera_count * width, &args);
    LAUNCH(compute, bundle_sum_lens_users, (int64_t)(bundle->block_count - bundle->camera_count) * width, &args);
}

void schur_reduce(Compute *compute, const DeviceBundle *bundle, double damping)
{
    SchurArgs pass = {*bundle, damping};
    LAUNCH_PASS(compute, bundle_diagonal_blocks, (int64_t)bundle->camera_count * bundle->splits, &pass);
    sum_blocks(compute, bundle, block_sum_count(bundle->columns));
    LAUNCH(compute, bundle_damp, (int64_t)bundle->block_count * bundle->columns, &pass);
}

void schur_multiply(Compute *compute, const DeviceBundle *bundle, const BlockVector *direction, const uint32_t *skip)
{
    SchurArgs pass = {*bundle, .direction = direction, .skip = skip};
    LAUNCH_PASS(compute, bundle_product_points, bundle->point_count, &pass);
    LAUNCH_PASS(compute, bundle_product_cameras, (int64_t)bundle->camera_count * bundle->splits, &pass);
    sum_blocks(compute, bundle, bundle->columns);
}

#endif
