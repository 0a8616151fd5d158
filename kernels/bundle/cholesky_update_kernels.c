/* The matrix product in which a Cholesky factorisation spends its time (cholesky_kernels.c). For rows i ≥ j of one
 * supernode, with j among the targets of an UpdateRange, and with sums over its source columns k:
 *
 *     A[i][j] -= Σ L[i][k] L[j][k]ᵀ        b[j] -= Σ L[j][k] b[k]
 *
 * A task has UPDATE_ROWS × UPDATE_COLUMNS tiles of A, which share their factors. The two backends multiply differently.
 */
#include "kernels/bundle/cholesky.h"

typedef struct {
    Supernode node;
    UpdateRange range;
    int row, column; /* of its first tile, as rows of the supernode */
    bool of_vector;
} UpdateTask;

DEVICE UpdateTask update_task(const CholeskyStep *step, int64_t group)
{
    int number = (int)((uint32_t)group % step->tasks), row_task = number % step->row_tasks;
    UpdateTask task = {step->supernodes[(uint32_t)group / step->tasks]};
    task.range = update_range(task.node.width, task.node.height, step->column);
    task.column = task.range.first_target + number / step->row_tasks * UPDATE_COLUMNS;
    task.row = task.column + (row_task - 1) * UPDATE_ROWS;
    task.of_vector = row_task == 0;
    return task;
}

DEVICE bool has_target(const UpdateTask *task, int row, int column)
{
    return column < task->range.end_target && column <= row && row < task->node.height;
}

DEVICE double *target_tile(const Tiles *tiles, const UpdateTask *task, int row, int column)
{
    if (column < task->node.width)
        return supernode_tile(tiles, &task->node, row, column);
    return tiles_find(tiles, supernode_row(tiles, &task->node, row), supernode_row(tiles, &task->node, column));
}

/* One of the task's UPDATE_COLUMNS × TILE_SIDE entries of b. */
DEVICE void update_vector(const CholeskyStep *step, const UpdateTask *task, int entry)
{
    int row = task->column + entry / TILE_SIDE;
    if (row >= task->range.end_target)
        return;
    double sum = 0;
    for (int source = task->range.first_source; source < task->range.first_target; source++) {
        const double *values = supernode_tile(&step->tiles, &task->node, row, source) + entry % TILE_SIDE;
        const double *solved = step->vector + (task->node.first + source) * TILE_SIDE;
        UNROLL
        for (int k = 0; k < TILE_SIDE; k++)
            sum = fma(values[k * TILE_SIDE], solved[k], sum);
    }
    step->vector[supernode_row(&step->tiles, &task->node, row) * TILE_SIDE + entry % TILE_SIDE] -= sum;
}

#ifdef __CUDACC__ /* A warp sums one tile in its registers. */

#include <cuda_pipeline_primitives.h>

/* The factors pass through shared memory in slices of SLICE_DEPTH columns, of which the next ones are on their way
 * while one is multiplied. The gap after each column puts a warp's reads in different banks. */
constexpr int SLICE_DEPTH = 8, SLICES_AT_ONCE = 3, TILE_SLICES = TILE_SIDE / SLICE_DEPTH, SLICE_STRIDE = TILE_SIDE + 4;
constexpr int FACTORS = UPDATE_ROWS + UPDATE_COLUMNS, UPDATE_THREADS = UPDATE_ROWS * UPDATE_COLUMNS * 32;
constexpr int SLICE_PAIRS = SLICE_DEPTH * TILE_SIDE / 2, COPIES = FACTORS * SLICE_PAIRS / UPDATE_THREADS;

typedef struct {
    double at[SLICE_DEPTH][SLICE_STRIDE];
} Slice;

typedef struct {
    Slice of[SLICES_AT_ONCE][FACTORS];
} UpdateShared;

/* A lane's entries of the tile. With g = lane / 4 and t = lane % 4, at[m][n][2 r + c] is the one in
 * row 16 m + 2 g + r and column 16 (n / 2) + 4 t + 2 c + n % 2. This order lets it read and write in pairs. */
typedef struct {
    double at[2][4][4];
} LaneSums;

DEVICE int lane_column(int lane, int n, int c)
{
    return n / 2 * 16 + lane % 4 * 4 + 2 * c + n % 2;
}

/* Adds left rightᵀ. Since Hopper, tensor cores do that twice as fast, and read far less. */
DEVICE void add_slices(const Slice *left, const Slice *right, int lane, LaneSums *sums)
{
    int pair = lane / 4 * 2;
#if __CUDA_ARCH__ >= 900
    UNROLL
    for (int first = 0; first < SLICE_DEPTH; first += 4) {
        const double2 *lefts = (const double2 *)&left->at[first + lane % 4][pair];
        const double2 *rights = (const double2 *)&right->at[first + lane % 4][pair];
        double2 a[2] = {lefts[0], lefts[8]}, b[2] = {rights[0], rights[8]};
        UNROLL
        for (int i = 0; i < 8; i++) {
            double *sum = sums->at[i / 4][i % 4];
            asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3])
                : "d"(a[i / 4].x), "d"(a[i / 4].y), "d"(i % 2 ? b[i / 2 % 2].y : b[i / 2 % 2].x));
        }
    }
#else
    for (int k = 0; k < SLICE_DEPTH; k++) {
        UNROLL
        for (int i = 0; i < 32; i++) {
            int m = i / 16, n = i / 4 % 4, r = i / 2 % 2, c = i % 2;
            sums->at[m][n][i % 4] =
                fma(left->at[k][16 * m + pair + r], right->at[k][lane_column(lane, n, c)], sums->at[m][n][i % 4]);
        }
    }
#endif
}

/* Starts the copy of one slice of each factor. A row past the supernode's end, which no warp uses, repeats its last. */
DEVICE void fetch_slices(const Tiles *tiles, const UpdateTask *task, int number, Slice *slices)
{
    int source = task->range.first_source + number / TILE_SLICES, entry = (int)threadIdx.x % SLICE_PAIRS * 2;
    const double *column =
        supernode_tile(tiles, &task->node, 0, source) + number % TILE_SLICES * 2 * SLICE_PAIRS + entry;
    UNROLL
    for (int copy = 0; copy < COPIES && source < task->range.first_target; copy++) {
        int factor = (copy * UPDATE_THREADS + (int)threadIdx.x) / SLICE_PAIRS;
        int row = factor < UPDATE_ROWS ? task->row + factor : task->column + factor - UPDATE_ROWS;
        __pipeline_memcpy_async(&slices[factor].at[entry / TILE_SIDE][entry % TILE_SIDE],
                                column + min_i(row, task->node.height - 1) * TILE_AREA, sizeof(double2));
    }
    __pipeline_commit();
}

DEVICE void subtract_sums(const LaneSums *sums, int lane, double *target)
{
    UNROLL
    for (int m = 0; m < 2; m++) {
        double2 *pairs = (double2 *)(target + 16 * m + lane / 4 * 2), old[8];
        UNROLL
        for (int i = 0; i < 8; i++)
            old[i] = pairs[lane_column(lane, i / 2, i % 2) * TILE_SIDE / 2];
        UNROLL
        for (int i = 0; i < 8; i++)
            pairs[lane_column(lane, i / 2, i % 2) * TILE_SIDE / 2] =
                make_double2(old[i].x - sums->at[m][i / 2][i % 2], old[i].y - sums->at[m][i / 2][2 + i % 2]);
    }
}

PACKED_GROUP_KERNEL(cholesky_update, step, group, UPDATE_THREADS, 2, UpdateShared, shared)
{
    UpdateTask task = update_task(step, group);
    if (task.of_vector && threadIdx.x / TILE_SIDE < UPDATE_COLUMNS)
        update_vector(step, &task, (int)threadIdx.x);
    if (task.of_vector || !has_target(&task, task.row, task.column))
        return;
    for (int number = 0; number < SLICES_AT_ONCE - 1; number++)
        fetch_slices(&step->tiles, &task, number, shared->of[number]);

    int lane = (int)threadIdx.x % 32, down = (int)threadIdx.x / 32 % UPDATE_ROWS,
        across = (int)threadIdx.x / 32 / UPDATE_ROWS;
    double *target = has_target(&task, task.row + down, task.column + across)
                         ? target_tile(&step->tiles, &task, task.row + down, task.column + across)
                         : NULL;
    for (int line = lane; target && line < TILE_AREA / 16; line += 32)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(target + 16 * line));
    LaneSums sums = {};
    for (int number = 0; number < (task.range.first_target - task.range.first_source) * TILE_SLICES; number++) {
        int ahead = number + SLICES_AT_ONCE - 1;
        __pipeline_wait_prior(SLICES_AT_ONCE - 2);
        GROUP_SYNC();
        fetch_slices(&step->tiles, &task, ahead, shared->of[ahead % SLICES_AT_ONCE]);
        const Slice *slices = shared->of[number % SLICES_AT_ONCE];
        if (target)
            add_slices(&slices[down], &slices[UPDATE_ROWS + across], lane, &sums);
    }
    if (target)
        subtract_sums(&sums, lane, target);
}

#else /* Rows fill the lanes of vector registers, which hold a few columns of the left factor at a time. */

enum { HELD_COLUMNS = 8 };

static __attribute__((noinline)) void subtract_product(const double *restrict left, const double *restrict right,
                                                       double *restrict target)
{
    for (int columns = 0; columns < TILE_SIDE; columns += HELD_COLUMNS)
        for (int first = 0; first < TILE_SIDE; first += HELD_COLUMNS) {
            VECTORIZE
            for (int row = 0; row < TILE_SIDE; row++) {
                UNROLL
                for (int j = 0; j < HELD_COLUMNS; j++) {
                    double sum = target[(columns + j) * TILE_SIDE + row];
                    UNROLL
                    for (int k = 0; k < HELD_COLUMNS; k++)
                        sum = fma(-left[(first + k) * TILE_SIDE + row], right[(first + k) * TILE_SIDE + columns + j],
                                  sum);
                    target[(columns + j) * TILE_SIDE + row] = sum;
                }
            }
        }
}

CPU_KERNEL(cholesky_update, step, begin, end, 1)
{
    const Tiles *tiles = &step->tiles;
    for (int64_t group = begin; group < end; group++) {
        UpdateTask task = update_task(step, group);
        for (int entry = 0; task.of_vector && entry < UPDATE_COLUMNS * TILE_SIDE; entry++)
            update_vector(step, &task, entry);
        for (int tile = 0; !task.of_vector && tile < UPDATE_ROWS * UPDATE_COLUMNS; tile++) {
            int row = task.row + tile / UPDATE_COLUMNS, column = task.column + tile % UPDATE_COLUMNS;
            if (!has_target(&task, row, column))
                continue;
            double *target = target_tile(tiles, &task, row, column);
            for (int source = task.range.first_source; source < task.range.first_target; source++)
                subtract_product(supernode_tile(tiles, &task.node, row, source),
                                 supernode_tile(tiles, &task.node, column, source), target);
        }
    }
}

#endif
