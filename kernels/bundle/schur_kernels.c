/* Turns the passes' sums, which are for each split of each camera, into sums for each parameter block. A camera's
 * priors join its sums, and a shared block gets the sum over its cameras, by the chain rule. */
#include "kernels/bundle/schur.h"

typedef struct {
    DeviceBundle bundle;
    int width;                    /* sums to a block */
    const BlockVector *direction; /* of a product; NULL for the diagonal blocks */
} SumArgs;

KERNEL_DECLARE(bundle_sum_splits, SumArgs); /* each sum of each camera */
KERNEL_DECLARE(bundle_sum_users, SumArgs);  /* each sum of each shared block */
KERNEL_DECLARE(bundle_damp, SchurArgs);     /* each column of each block */

enum { USER_THREADS = 32 };

DEVICE bool is_product(const SumArgs *args)
{
    return args->width == args->bundle.columns;
}

/* What a camera's priors add to one of its sums, or to one of the shift's. */
DEVICE double prior_term(const SumArgs *args, int64_t camera, int entry, bool of_shift)
{
    const DeviceBundle *bundle = &args->bundle;
    int stride = is_product(args) ? 1 : bundle->columns + ROW_EXTRAS, row = entry / stride, column = entry % stride;
    if (first_prior(bundle, camera) < 0 || row >= COLUMN_LENS || (of_shift && row < COLUMN_CENTRE))
        return 0;
    PriorSums sums = prior_sums(bundle, camera);
    DVec3 left = antenna_column(bundle, camera, row), right = left;
    if (is_product(args)) {
        right = shift_in(bundle, args->direction);
        for (int other = 0; other < COLUMN_LENS; other++)
            right = dvec3_add_scaled(right, antenna_column(bundle, camera, other), args->direction[camera].at[other]);
    } else if (column == bundle->columns + ROW_GRADIENT) {
        return dvec3_dot(left, sums.gradient);
    } else if (column < bundle->columns) {
        right = column < COLUMN_LENS ? antenna_column(bundle, camera, column) : dvec3(0, 0, 0);
    }
    return dvec3_dot(left, times_each(sums.weights, right));
}

/* What a camera adds to a sum of its frame, or of its mount. */
DEVICE double mount_term(const SumArgs *args, int64_t camera, int entry, bool of_frame)
{
    const DeviceBundle *bundle = &args->bundle;
    int stride = is_product(args) ? 1 : bundle->columns + ROW_EXTRAS, row = entry / stride, column = entry % stride;
    int first = of_frame ? 0 : COLUMN_LENS;
    bool is_block = !is_product(args) && column < bundle->columns;
    if (row >= COLUMN_LENS || (is_block && column >= COLUMN_LENS))
        return 0;
    PoseStep left = mount_unknown(bundle, camera, first + row),
             right = mount_unknown(bundle, camera, first + column % COLUMN_LENS);
    double sum = 0;
    for (int own = 0; own < COLUMN_LENS; own++) {
        const double *sums = bundle->sums + camera * args->width + own * stride;
        double share = pose_step_at(left, own);
        if (column == bundle->columns + ROW_DIAGONAL)
            share *= share;
        sum += share * (is_block ? pose_step_dot(pose_step_of(sums), right) : sums[column]);
    }
    return sum;
}

KERNEL(bundle_sum_splits, args, index)
{
    const DeviceBundle *bundle = &args->bundle;
    const double *parts =
        bundle->partial_sums + index / args->width * bundle->splits * args->width + index % args->width;
    double sum = prior_term(args, index / args->width, (int)(index % args->width), false);
    for (int split = 0; split < bundle->splits; split++)
        sum += parts[(int64_t)split * args->width];
    bundle->sums[index] = sum;
}

typedef struct {
    double of[USER_THREADS];
} UserShared;

GROUP_KERNEL(bundle_sum_users, args, group, USER_THREADS, UserShared, shared)
{
    const DeviceBundle *bundle = &args->bundle;
    const int32_t *starts = bundle->user_starts + group / args->width;
    int block = bundle->camera_count + (int)(group / args->width), entry = (int)(group % args->width);
    FOR_EACH_THREAD (thread) {
        double sum = 0;
        for (int i = starts[0] + thread; i < starts[1]; i += USER_THREADS) {
            int64_t camera = bundle->users[i];
            if (block == bundle->shift_block)
                sum += prior_term(args, camera, entry, true);
            else if (block < bundle->first_lens_block)
                sum += mount_term(args, camera, entry, block < bundle->first_mount_block);
            else
                sum += bundle->sums[camera * args->width + entry];
        }
        shared->of[thread] = sum;
    }
    double sum = group_sum(shared->of, USER_THREADS);
    FOR_EACH_THREAD (thread)
        if (thread == 0)
            bundle->sums[(int64_t)bundle->camera_count * args->width + group] = sum;
}

/* Adds the damping, and zeroes the columns that are fixed or that nothing depends on. */
KERNEL(bundle_damp, args, index)
{
    const DeviceBundle *bundle = &args->bundle;
    int64_t block = index / bundle->columns;
    int column = (int)(index % bundle->columns);
    const double *extras = block_row(bundle, block, column) + bundle->columns;
    double gradient = extras[ROW_GRADIENT], diagonal = extras[ROW_DIAGONAL];
    bool is_unknown = bundle->free_columns[block] >> column & 1 && diagonal > 1e-200;
    bundle->gradients[block].at[column] = is_unknown ? gradient : 0;
    bundle->scales[block].at[column] = is_unknown ? inverse_root(diagonal) : 0;
    bundle->added_diagonal[block].at[column] = is_unknown ? args->damping * diagonal : 0;
}

#ifndef __CUDACC__ /* The rest runs on the host. */

static void sum_users(Compute *compute, const SumArgs *args)
{
    LAUNCH(compute, bundle_sum_users, (int64_t)(args->bundle.block_count - args->bundle.camera_count) * args->width,
           args);
}

static void sum_blocks(Compute *compute, const DeviceBundle *bundle, int width, const BlockVector *direction)
{
    SumArgs args = {*bundle, width, direction};
    LAUNCH(compute, bundle_sum_splits, (int64_t)bundle->camera_count * width, &args);
    sum_users(compute, &args);
}

void schur_sum_shared(Compute *compute, const DeviceBundle *bundle)
{
    sum_users(compute, &(SumArgs){*bundle, bundle->columns});
}

void schur_reduce(Compute *compute, const DeviceBundle *bundle, double damping)
{
    SchurArgs pass = {*bundle, damping};
    LAUNCH_PASS(compute, bundle_diagonal_blocks, (int64_t)bundle->camera_count * bundle->splits, &pass);
    sum_blocks(compute, bundle, block_sum_count(bundle->columns), NULL);
    LAUNCH(compute, bundle_damp, (int64_t)bundle->block_count * bundle->columns, &pass);
}

void schur_multiply(Compute *compute, const DeviceBundle *bundle, const BlockVector *direction, const uint32_t *skip)
{
    SchurArgs pass = {*bundle, .direction = direction, .skip = skip};
    LAUNCH_PASS(compute, bundle_product_points, bundle->point_count, &pass);
    LAUNCH_PASS(compute, bundle_product_cameras, (int64_t)bundle->camera_count * bundle->splits, &pass);
    sum_blocks(compute, bundle, bundle->columns, direction);
}

#endif
