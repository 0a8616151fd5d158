#include "kernels/bundle/cholesky_kernels.h"

enum { VECTOR_THREAD = 2 * TILE_SIDE, PATCH = 4, PATCHES = TILE_SIDE / PATCH, BACK_THREADS = TILE_SIDE * PATCHES };

typedef struct {
    alignas(16) double at[TILE_SIDE];
} TileLine;

typedef struct {
    TileLine columns[TILE_SIDE];
} TileCopy;

/* A row to a thread. The first TILE_SIDE factor the diagonal tile, which every group does for itself, and the others
 * are multiplied by L⁻ᵀ on the way: the group's own tile or, in the diagonal's group, the identity and the vector. */
GROUP_KERNEL(cholesky_panel, step, group, VECTOR_THREAD + 1, TileCopy, shared)
{
    int column = step->columns[group / step->tasks], below = (int)(group % step->tasks);
    int first = step->tiles.starts[column];
    if (first + below >= step->tiles.starts[column + 1])
        return;
    const double *diagonal = step->tiles.values + (int64_t)first * TILE_AREA;
    double *own = below ? step->tiles.values + (int64_t)(first + below) * TILE_AREA
                        : step->inverses + (int64_t)column * TILE_AREA;
    double *vector = step->vector + column * TILE_SIDE;
    PER_THREAD(TileLine, line);
    FOR_EACH_THREAD (thread) {
        bool is_vector = thread == VECTOR_THREAD, is_stored = thread < TILE_SIDE || is_vector == !below;
        const double *from = is_vector ? vector : (thread < TILE_SIDE ? diagonal : own) + thread % TILE_SIDE;
        UNROLL
        for (int i = 0; i < TILE_SIDE; i++)
            MINE(line, thread).at[i] = is_stored ? from[is_vector ? i : i * TILE_SIDE] : thread == TILE_SIDE + i;
    }
    UNROLL
    for (int pivot = 0; pivot < TILE_SIDE; pivot++) {
        double *pivots = shared->columns[pivot].at;
        FOR_EACH_THREAD (thread)
            if (thread < TILE_SIDE)
                pivots[thread] = MINE(line, thread).at[pivot];
        GROUP_SYNC();
        double scale = inverse_root(pivots[pivot]);
        FOR_EACH_THREAD (thread) {
            double share = -scale * (MINE(line, thread).at[pivot] *= scale);
            VECTORIZE
            for (int i = pivot + 1; i < TILE_SIDE; i++)
                MINE(line, thread).at[i] = fma(share, pivots[i], MINE(line, thread).at[i]);
        }
    }
    FOR_EACH_THREAD (thread) {
        bool is_vector = thread == VECTOR_THREAD;
        double *to = is_vector ? vector : own + thread % TILE_SIDE;
        if (thread >= TILE_SIDE && !(is_vector && below)) {
            UNROLL
            for (int i = 0; i < TILE_SIDE; i++)
                to[is_vector ? i : i * TILE_SIDE] = MINE(line, thread).at[i];
        }
    }
}

typedef struct {
    TileCopy left, right;
    double solved[TILE_SIDE];
} UpdateShared;

/* target -= left rightᵀ, for one thread's square. */
DEVICE void subtract_patch(const UpdateShared *shared, int row, int column, double *target)
{
    double sum[PATCH][PATCH];
    UNROLL
    for (int i = 0; i < PATCH * PATCH; i++)
        sum[i / PATCH][i % PATCH] = target[(column + i / PATCH) * TILE_SIDE + row + i % PATCH];
    for (int k = 0; k < TILE_SIDE; k++) {
        UNROLL
        for (int j = 0; j < PATCH; j++) {
            double right = -shared->right.columns[k].at[column + j];
            UNROLL
            for (int i = 0; i < PATCH; i++)
                sum[j][i] = fma(shared->left.columns[k].at[row + i], right, sum[j][i]);
        }
    }
    UNROLL
    for (int i = 0; i < PATCH * PATCH; i++)
        target[(column + i / PATCH) * TILE_SIDE + row + i % PATCH] = sum[i / PATCH][i % PATCH];
}

GROUP_KERNEL(cholesky_update, step, group, PATCHES *PATCHES, UpdateShared, shared)
{
    const Tiles *tiles = &step->tiles;
    int column = step->columns[group / step->tasks], first = tiles->starts[column] + 1;
    int64_t task = group % step->tasks, lower = (int64_t)((sqrt(8.0 * (double)task + 1) - 1) / 2);
    int64_t left = first + lower, right = first + task - lower * (lower + 1) / 2;
    if (left >= tiles->starts[column + 1])
        return;
    FOR_EACH_THREAD (thread) {
        UNROLL
        for (int i = 0; i < PATCH * PATCH; i++) {
            int at = i * PATCHES * PATCHES + thread;
            shared->left.columns[at / TILE_SIDE].at[at % TILE_SIDE] = tiles->values[left * TILE_AREA + at];
            shared->right.columns[at / TILE_SIDE].at[at % TILE_SIDE] = tiles->values[right * TILE_AREA + at];
        }
        if (thread < TILE_SIDE)
            shared->solved[thread] = step->vector[column * TILE_SIDE + thread];
    }
    double *target = tiles_find(tiles, tiles->rows[left], tiles->rows[right]);
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        subtract_patch(shared, thread % PATCHES * PATCH, thread / PATCHES * PATCH, target);
        if (left == right && thread < TILE_SIDE) {
            double sum = 0;
            for (int k = 0; k < TILE_SIDE; k++)
                sum = fma(shared->left.columns[k].at[thread], shared->solved[k], sum);
            step->vector[tiles->rows[left] * TILE_SIDE + thread] -= sum;
        }
    }
}

typedef struct {
    double parts[BACK_THREADS], rest[TILE_SIDE];
} BackShared;

GROUP_KERNEL(cholesky_back, step, group, BACK_THREADS, BackShared, shared)
{
    const Tiles *tiles = &step->tiles;
    int column = step->columns[group];
    double *vector = step->vector + column * TILE_SIDE;
    FOR_EACH_THREAD (thread) {
        double sum = 0;
        for (int64_t tile = tiles->starts[column] + 1, end = tiles->starts[column + 1]; tile < end; tile++) {
            const double *values = tiles->values + tile * TILE_AREA + thread * PATCH;
            const double *known = step->vector + tiles->rows[tile] * TILE_SIDE + thread % PATCHES * PATCH;
            sum += fma(values[0], known[0], values[1] * known[1]) + fma(values[2], known[2], values[3] * known[3]);
        }
        shared->parts[thread] = sum;
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        if (thread < TILE_SIDE) {
            double rest = vector[thread];
            for (int part = 0; part < PATCHES; part++)
                rest -= shared->parts[thread * PATCHES + part];
            shared->rest[thread] = rest;
        }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        if (thread < TILE_SIDE) {
            double sum = 0;
            UNROLL
            for (int k = 0; k < TILE_SIDE; k++)
                sum = fma(step->inverses[(int64_t)column * TILE_AREA + k * TILE_SIDE + thread], shared->rest[k], sum);
            vector[thread] = sum;
        }
}
