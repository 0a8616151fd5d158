/* Preconditioned conjugate gradients on the reduced camera system S x = -g of schur.h (Agarwal et al. 2010). S is never
 * formed: a product with it is two passes over the observations. The preconditioner M is block-Jacobi, the diagonal
 * blocks of S.
 *
 *     M⁻¹                                    pcg_invert_blocks
 *     x = 0,  r = -g,  z = M⁻¹ r,  p = z     the three updates below, with `starting` set
 *     repeat
 *         q = S p                            schur_multiply, pcg_finish_product
 *         α = rᵀz / pᵀq
 *         x += α p,  r -= α q,  z = M⁻¹ r    pcg_update_solution
 *         β = rᵀz / the previous rᵀz         pcg_update_scalars, which also decides when to stop
 *         p = z + β p                        pcg_update_direction
 *
 * x is the bundle's `steps`. A thread has one column of one parameter block. Each thread group stores its part of a dot
 * product, and the next kernel adds the parts in a fixed order, so results repeat bit for bit. The scalars stay on the
 * device, and once `done` is set the kernels change nothing, so the host can queue several iterations at a time. */
#include "kernels/bundle/schur.h"

enum { PCG_THREADS = 256 };

typedef struct {
    uint32_t done, iterations;
    double rz, beta;
    double fall; /* of the quadratic model, so far */
} PcgScalars;

typedef struct {
    DeviceBundle bundle;
    double *inverses;                    /* M⁻¹ */
    BlockVector *residuals, *directions; /* r and p */
    BlockVector *products;               /* q, which z then overwrites */
    double *pq_parts, *rz_parts;         /* a part of pᵀq and of rᵀz from each group */
    PcgScalars *scalars;
    bool starting;
} PcgArgs;

KERNEL_DECLARE(pcg_invert_blocks, PcgArgs);    /* each block */
KERNEL_DECLARE(pcg_finish_product, PcgArgs);   /* each of pcg_group_count() */
KERNEL_DECLARE(pcg_update_solution, PcgArgs);  /* likewise */
KERNEL_DECLARE(pcg_update_scalars, PcgArgs);   /* one group */
KERNEL_DECLARE(pcg_update_direction, PcgArgs); /* each column of each block */

PORTABLE int64_t pcg_group_count(const DeviceBundle *bundle)
{
    return divide_up(bundle->block_count, PCG_THREADS / bundle->columns);
}

#define FORCING_TERM 0.1
enum { MOST_ITERATIONS = 500 };

typedef struct {
    double matrix[WIDE_COLUMNS][WIDE_COLUMNS], pivots[WIDE_COLUMNS];
} InvertShared;

/* Gauss-Jordan elimination, a column to a thread. The block is scaled first, and has the identity in fixed columns. */
GROUP_KERNEL(pcg_invert_blocks, args, block, WIDE_COLUMNS, InvertShared, shared)
{
    const DeviceBundle *bundle = &args->bundle;
    const double *scales = bundle->scales[block].at;
    int columns = bundle->columns;
    FOR_EACH_THREAD (column)
        for (int row = 0; row < columns && column < columns; row++) {
            double value =
                block_row(bundle, block, row)[column] + (row == column ? bundle->added_diagonal[block].at[row] : 0);
            shared->matrix[row][column] =
                scales[row] * scales[column] > 0 ? value * scales[row] * scales[column] : row == column;
        }
    for (int pivot = 0; pivot < columns; pivot++) {
        GROUP_SYNC();
        FOR_EACH_THREAD (row)
            if (row < columns)
                shared->pivots[row] = shared->matrix[row][pivot];
        GROUP_SYNC();
        FOR_EACH_THREAD (column)
            if (column < columns) {
                double top = (column == pivot ? 1 : shared->matrix[pivot][column]) / shared->pivots[pivot];
                for (int row = 0; row < columns; row++)
                    shared->matrix[row][column] =
                        row == pivot ? top
                                     : (column == pivot ? 0 : shared->matrix[row][column]) - shared->pivots[row] * top;
            }
    }
    FOR_EACH_THREAD (column)
        for (int row = 0; row < columns && column < columns; row++)
            args->inverses[(block * columns + row) * columns + column] =
                shared->matrix[row][column] * scales[row] * scales[column];
}

typedef struct {
    double of[PCG_THREADS];
} PcgShared;

/* A thread's block, or -1. Its column is thread % columns. */
DEVICE int64_t thread_block(const DeviceBundle *bundle, int64_t group, int thread)
{
    int blocks = PCG_THREADS / bundle->columns, within = thread / bundle->columns;
    return within < blocks && group * blocks + within < bundle->block_count ? group * blocks + within : -1;
}

DEVICE void store_sum(PcgShared *shared, double *target, int group_threads)
{
    double sum = group_sum(shared->of, group_threads);
    FOR_EACH_THREAD (thread)
        if (thread == 0)
            *target = sum;
}

DEVICE double sum_of_parts(const PcgArgs *args, const double *parts, PcgShared *shared, int group_threads)
{
    int64_t count = pcg_group_count(&args->bundle);
    FOR_EACH_THREAD (thread) {
        double sum = 0;
        for (int64_t part = thread; part < count; part += group_threads)
            sum += parts[part];
        shared->of[thread] = sum;
    }
    return group_sum(shared->of, group_threads);
}

/* Adds the damping to schur_multiply's sums, which gives q. */
GROUP_KERNEL(pcg_finish_product, args, group, PCG_THREADS, PcgShared, shared)
{
    const DeviceBundle *bundle = &args->bundle;
    if (args->scalars->done)
        return;
    FOR_EACH_THREAD (thread) {
        int64_t block = thread_block(bundle, group, thread);
        int column = thread % bundle->columns;
        shared->of[thread] = 0;
        if (block >= 0) {
            double direction = args->directions[block].at[column];
            double q =
                bundle->sums[block * bundle->columns + column] + bundle->added_diagonal[block].at[column] * direction;
            args->products[block].at[column] = q = bundle->scales[block].at[column] > 0 ? q : 0;
            shared->of[thread] = direction * q;
        }
    }
    store_sum(shared, &args->pq_parts[group], PCG_THREADS);
}

/* α. If rounding has made pᵀq zero or negative, it is 0, which ends the solve. */
DEVICE double step_length(const PcgArgs *args, PcgShared *shared)
{
    if (args->starting)
        return 0;
    double pq = sum_of_parts(args, args->pq_parts, shared, PCG_THREADS);
    return pq > 0 ? args->scalars->rz / pq : 0;
}

GROUP_KERNEL(pcg_update_solution, args, group, PCG_THREADS, PcgShared, shared)
{
    const DeviceBundle *bundle = &args->bundle;
    if (!args->starting && args->scalars->done)
        return;
    int columns = bundle->columns;
    double alpha = step_length(args, shared);
    FOR_EACH_THREAD (thread) {
        int64_t block = thread_block(bundle, group, thread);
        int column = thread % columns;
        if (block >= 0) {
            double *step = &bundle->steps[block].at[column], *residual = &args->residuals[block].at[column];
            *step = args->starting ? 0 : *step + alpha * args->directions[block].at[column];
            *residual = args->starting ? -bundle->gradients[block].at[column]
                                       : *residual - alpha * args->products[block].at[column];
        }
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        int64_t block = thread_block(bundle, group, thread);
        int column = thread % columns;
        shared->of[thread] = 0;
        if (block >= 0) {
            double z = 0;
            for (int row = 0; row < columns; row++)
                z += args->inverses[(block * columns + row) * columns + column] * args->residuals[block].at[row];
            args->products[block].at[column] = z;
            shared->of[thread] = z * args->residuals[block].at[column];
        }
    }
    store_sum(shared, &args->rz_parts[group], PCG_THREADS);
}

/* Stops when an iteration lowers the quadratic model by less than FORCING_TERM times the mean of all iterations so far
 * (Nash and Sofer 1990). */
GROUP_KERNEL(pcg_update_scalars, args, group, PCG_THREADS, PcgShared, shared)
{
    if (!args->starting && args->scalars->done)
        return;
    double alpha = step_length(args, shared), rz = sum_of_parts(args, args->rz_parts, shared, PCG_THREADS);
    FOR_EACH_THREAD (thread)
        if (thread == 0) {
            PcgScalars next = {!(rz > 0), 0, rz, 0, 0};
            if (!args->starting) {
                double gain = alpha * args->scalars->rz / 2;
                next.iterations = args->scalars->iterations + 1;
                next.beta = rz / args->scalars->rz;
                next.fall = args->scalars->fall + gain;
                next.done |= next.iterations == MOST_ITERATIONS || !(next.iterations * gain > FORCING_TERM * next.fall);
            }
            *args->scalars = next;
        }
}

KERNEL(pcg_update_direction, args, index)
{
    int64_t block = index / args->bundle.columns;
    int column = (int)(index % args->bundle.columns);
    double *direction = &args->directions[block].at[column];
    if (!args->scalars->done)
        *direction = camera_column(&args->bundle, args->products, block, column) +
                     (args->starting ? 0 : args->scalars->beta * *direction);
}

#ifndef __CUDACC__ /* The rest runs on the host. */

#include "kernels/bundle/pcg.h"

struct Pcg {
    PcgArgs args;
    Graph *batch;
};

/* A batch of iterations, between two reads of `done`, visits about this many observations at most. */
enum { BATCH_OBSERVATIONS = 1 << 24 };

size_t pcg_bytes(const DeviceBundle *bundle)
{
    size_t block_bytes = (size_t)bundle->columns * bundle->columns * sizeof(double) + 3 * sizeof(BlockVector);
    return bundle->block_count * block_bytes + 2 * pcg_group_count(bundle) * sizeof(double) + sizeof(PcgScalars);
}

Status pcg_open(Compute *compute, const DeviceBundle *bundle, Pcg **opened)
{
    TRY(ARENA_ZEROED(&compute->arena, 1, opened));
    PcgArgs *args = &(*opened)->args;
    args->bundle = *bundle;
    TRY(DEVICE_NEW(compute, "preconditioner", (size_t)bundle->block_count * bundle->columns * bundle->columns,
                   &args->inverses));
    TRY(DEVICE_NEW(compute, "PCG vectors", 3 * (size_t)bundle->block_count, &args->residuals));
    args->directions = args->residuals + bundle->block_count;
    args->products = args->directions + bundle->block_count;
    TRY(DEVICE_NEW(compute, "dot products", 2 * pcg_group_count(bundle), &args->pq_parts));
    args->rz_parts = args->pq_parts + pcg_group_count(bundle);
    return DEVICE_NEW(compute, "PCG scalars", 1, &args->scalars);
}

static void update(Compute *compute, const PcgArgs *args)
{
    LAUNCH(compute, pcg_update_solution, pcg_group_count(&args->bundle), args);
    LAUNCH(compute, pcg_update_scalars, 1, args);
    LAUNCH(compute, pcg_update_direction, (int64_t)args->bundle.block_count * args->bundle.columns, args);
}

static void record_batch(Compute *compute, const void *context)
{
    const PcgArgs *args = context;
    const DeviceBundle *bundle = &args->bundle;
    int64_t batch = min_i64(1 + BATCH_OBSERVATIONS / (bundle->tracks.count + 1), compute->tuning->replayed_cg_rounds);
    for (int i = 0; i < batch; i++) {
        schur_multiply(compute, bundle, args->directions, &args->scalars->done);
        LAUNCH(compute, pcg_finish_product, pcg_group_count(bundle), args);
        update(compute, args);
    }
}

Status pcg_solve(Pcg *pcg, Deadline *deadline)
{
    Compute *compute = deadline->compute;
    compute_stage(compute, "conjugate gradients");
    PcgArgs start = pcg->args;
    start.starting = true;
    LAUNCH(compute, pcg_invert_blocks, start.bundle.block_count, &start);
    update(compute, &start);
    PcgScalars scalars = {0};
    while (!scalars.done && !deadline->passed) {
        TRY(compute_replay(compute, &pcg->batch, record_batch, &pcg->args));
        TRY(compute_download(compute, &scalars, start.scalars, sizeof scalars));
        TRY(deadline_check(deadline));
    }
    return STATUS_OK;
}

#endif
