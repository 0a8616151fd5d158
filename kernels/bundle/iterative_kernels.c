#include "kernels/bundle/iterative_kernels.h"

#define CG_ACCURACY 0.1
enum { CG_MOST_ITERATIONS = 500 };

typedef struct {
    double block[WIDE_COLUMNS][WIDE_COLUMNS], pivots[WIDE_COLUMNS];
} InvertShared;

/* Gauss-Jordan on the scaled block, a column to a thread. */
GROUP_KERNEL(bundle_cg_invert, cg, node, WIDE_COLUMNS, InvertShared, shared)
{
    const Scene *scene = &cg->scene;
    const double *scales = scene->scales[node].at;
    int columns = scene->columns;
    FOR_EACH_THREAD (column)
        for (int row = 0; row < columns && column < columns; row++) {
            double value = block_row(scene, node, row)[column] + (row == column ? scene->stiffness[node].at[row] : 0);
            shared->block[row][column] =
                scales[row] * scales[column] > 0 ? value * scales[row] * scales[column] : row == column;
        }
    for (int pivot = 0; pivot < columns; pivot++) {
        GROUP_SYNC();
        FOR_EACH_THREAD (row)
            if (row < columns)
                shared->pivots[row] = shared->block[row][pivot];
        GROUP_SYNC();
        FOR_EACH_THREAD (column)
            if (column < columns) {
                double top = (column == pivot ? 1 : shared->block[pivot][column]) / shared->pivots[pivot];
                for (int row = 0; row < columns; row++)
                    shared->block[row][column] =
                        row == pivot ? top
                                     : (column == pivot ? 0 : shared->block[row][column]) - shared->pivots[row] * top;
            }
    }
    FOR_EACH_THREAD (column)
        for (int row = 0; row < columns && column < columns; row++)
            cg->inverses[(node * columns + row) * columns + column] =
                shared->block[row][column] * scales[row] * scales[column];
}

typedef struct {
    double of[CG_THREADS];
} CgShared;

/* A thread's node, or -1. Its column is thread % columns. */
DEVICE int64_t thread_node(const Scene *scene, int64_t group, int thread)
{
    int nodes = CG_THREADS / scene->columns, within = thread / scene->columns;
    return within < nodes && group * nodes + within < scene->node_count ? group * nodes + within : -1;
}

DEVICE void store_sum(CgShared *shared, double *target, int group_threads)
{
    double sum = group_sum(shared->of, group_threads);
    FOR_EACH_THREAD (thread)
        if (thread == 0)
            *target = sum;
}

DEVICE double sum_of_parts(const Cg *cg, const double *parts, CgShared *shared, int group_threads)
{
    int64_t count = cg_group_count(&cg->scene);
    FOR_EACH_THREAD (thread) {
        double sum = 0;
        for (int64_t part = thread; part < count; part += group_threads)
            sum += parts[part];
        shared->of[thread] = sum;
    }
    return group_sum(shared->of, group_threads);
}

GROUP_KERNEL(bundle_cg_curve, cg, group, CG_THREADS, CgShared, shared)
{
    const Scene *scene = &cg->scene;
    if (cg->state->done)
        return;
    FOR_EACH_THREAD (thread) {
        int64_t node = thread_node(scene, group, thread);
        int column = thread % scene->columns;
        shared->of[thread] = 0;
        if (node >= 0) {
            double direction = cg->directions[node].at[column];
            double image = scene->sums[node * scene->columns + column] + scene->stiffness[node].at[column] * direction;
            cg->images[node].at[column] = image = scene->scales[node].at[column] > 0 ? image : 0;
            shared->of[thread] = direction * image;
        }
    }
    store_sum(shared, &cg->curvatures[group], CG_THREADS);
}

/* Rounding can leave a direction without curvature: the solve then ends where it stands. */
DEVICE double stride_along(const Cg *cg, CgShared *shared)
{
    if (cg->starting)
        return 0;
    double curvature = sum_of_parts(cg, cg->curvatures, shared, CG_THREADS);
    return curvature > 0 ? cg->state->fit / curvature : 0;
}

GROUP_KERNEL(bundle_cg_advance, cg, group, CG_THREADS, CgShared, shared)
{
    const Scene *scene = &cg->scene;
    if (!cg->starting && cg->state->done)
        return;
    int columns = scene->columns;
    double stride = stride_along(cg, shared);
    FOR_EACH_THREAD (thread) {
        int64_t node = thread_node(scene, group, thread);
        int column = thread % columns;
        if (node >= 0) {
            double *step = &scene->steps[node].at[column], *residual = &cg->residuals[node].at[column];
            *step = cg->starting ? 0 : *step + stride * cg->directions[node].at[column];
            *residual =
                cg->starting ? -scene->gradients[node].at[column] : *residual - stride * cg->images[node].at[column];
        }
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        int64_t node = thread_node(scene, group, thread);
        int column = thread % columns;
        shared->of[thread] = 0;
        if (node >= 0) {
            double image = 0;
            for (int row = 0; row < columns; row++)
                image += cg->inverses[(node * columns + row) * columns + column] * cg->residuals[node].at[row];
            cg->images[node].at[column] = image;
            shared->of[thread] = image * cg->residuals[node].at[column];
        }
    }
    store_sum(shared, &cg->fits[group], CG_THREADS);
}

/* Stops by the rule of Nash and Sofer 1990: when an iteration gains little beside the mean of those before. */
GROUP_KERNEL(bundle_cg_judge, cg, group, CG_THREADS, CgShared, shared)
{
    if (!cg->starting && cg->state->done)
        return;
    double stride = stride_along(cg, shared), fit = sum_of_parts(cg, cg->fits, shared, CG_THREADS);
    FOR_EACH_THREAD (thread)
        if (thread == 0) {
            CgState next = {!(fit > 0), 0, fit, 0, 0};
            if (!cg->starting) {
                double gain = stride * cg->state->fit / 2;
                next.iterations = cg->state->iterations + 1;
                next.turn = fit / cg->state->fit;
                next.fall = cg->state->fall + gain;
                next.done |=
                    next.iterations == CG_MOST_ITERATIONS || !(next.iterations * gain > CG_ACCURACY * next.fall);
            }
            *cg->state = next;
        }
}

KERNEL(bundle_cg_turn, cg, index)
{
    int64_t node = index / cg->scene.columns;
    int column = (int)(index % cg->scene.columns);
    double *direction = &cg->directions[node].at[column];
    if (!cg->state->done)
        *direction = cg->images[column_owner(&cg->scene, node, column)].at[column] +
                     (cg->starting ? 0 : cg->state->turn * *direction);
}
