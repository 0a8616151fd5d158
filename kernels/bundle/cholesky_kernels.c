/* Solves A x = b by right-looking Cholesky factorisation, A = L Lᵀ, on the tiles of cholesky.h. For each column k:
 *
 *     cholesky_panel     L[k][k] = chol(A[k][k]),  L[i][k] = A[i][k] L[k][k]⁻ᵀ,  b[k] = L[k][k]⁻¹ b[k]
 *     cholesky_update    A[i][j] -= L[i][k] L[j][k]ᵀ,  b[i] -= L[i][k] b[k]           for tiles i ≥ j below k
 *
 * so the forward substitution is part of the factorisation. Then, from the last column to the first:
 *
 *     cholesky_back      x[k] = L[k][k]⁻ᵀ (b[k] - Σ L[i][k]ᵀ x[i])
 *
 * L overwrites A below the diagonal, and x overwrites b. Of a diagonal tile only L[k][k]⁻ᵀ is kept, in `inverses`.
 *
 * Z = A⁻¹ is dense, but where L has tiles it needs no others (Takahashi et al. 1973). From the last column to the
 * first:
 *
 *     cholesky_invert    Z[i][k] = -(Σ Z[i][j] L[j][k]) L[k][k]⁻¹,  and then
 *                        Z[k][k] = (L[k][k]⁻ᵀ - Σ Z[j][k]ᵀ L[j][k]) L[k][k]⁻¹
 *
 * A column is ready once its children in the elimination tree are done. Ready columns that have no row in common form a
 * round, and share a launch. No two groups then write the same tile, so no sum depends on timing. */
#include "kernels/bundle/cholesky.h"

KERNEL_DECLARE(cholesky_panel, CholeskyStep);           /* a task for each tile of the column */
KERNEL_DECLARE(cholesky_update, CholeskyStep);          /* a task for each two tiles below the diagonal */
KERNEL_DECLARE(cholesky_back, CholeskyStep);            /* one task */
KERNEL_DECLARE(cholesky_forward, CholeskyStep);         /* one task */
KERNEL_DECLARE(cholesky_invert_below, CholeskyStep);    /* a task for each tile below the diagonal */
KERNEL_DECLARE(cholesky_invert_diagonal, CholeskyStep); /* one task */

enum { VECTOR_THREAD = 2 * TILE_SIDE, PATCH = 4, PATCHES = TILE_SIDE / PATCH, BACK_THREADS = TILE_SIDE * PATCHES };

typedef struct {
    alignas(16) double at[TILE_SIDE];
} TileLine;

typedef struct {
    TileLine columns[TILE_SIDE];
} TileCopy;

/* Each thread holds one row. The first TILE_SIDE threads factor the diagonal tile, which every group does for itself.
 * The same column operations multiply the other rows by L⁻ᵀ. In a group below the diagonal those are the rows of its
 * tile. In the diagonal's group they are the identity, which gives `inverses`, and b[k], in the last thread. */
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

/* A task's number is unpacked into two tiles of the column, left ≥ right, counting through a triangle. */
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

/* The forward substitution by itself. */
GROUP_KERNEL(cholesky_forward, step, group, BACK_THREADS, TileLine, solved)
{
    const Tiles *tiles = &step->tiles;
    int column = step->columns[group];
    double *vector = step->vector + column * TILE_SIDE;
    FOR_EACH_THREAD (thread)
        if (thread < TILE_SIDE) {
            double sum = 0;
            for (int k = 0; k < TILE_SIDE; k++)
                sum = fma(step->inverses[(int64_t)column * TILE_AREA + thread * TILE_SIDE + k], vector[k], sum);
            solved->at[thread] = sum;
        }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        int row = thread % TILE_SIDE;
        if (thread < TILE_SIDE)
            vector[row] = solved->at[row];
        for (int64_t tile = tiles->starts[column] + 1 + thread / TILE_SIDE; tile < tiles->starts[column + 1];
             tile += PATCHES) {
            double sum = 0;
            for (int k = 0; k < TILE_SIDE; k++)
                sum = fma(tiles->values[tile * TILE_AREA + k * TILE_SIDE + row], solved->at[k], sum);
            step->vector[tiles->rows[tile] * TILE_SIDE + row] -= sum;
        }
    }
}

typedef struct {
    UpdateShared factors;
    double sum[TILE_AREA];
} InverseShared;

DEVICE void load_tile(TileCopy *copy, const double *values, bool transposed, double sign, int thread)
{
    for (int at = thread; at < TILE_AREA; at += PATCHES * PATCHES) {
        int row = at % TILE_SIDE, column = at / TILE_SIDE;
        copy->columns[transposed ? row : column].at[transposed ? column : row] = sign * values[at];
    }
}

/* One tile of Z, in the column `column`. */
DEVICE void invert_tile(const CholeskyStep *step, int column, int64_t tile, InverseShared *shared, int group_threads)
{
    const Tiles *tiles = &step->tiles;
    const Tiles selected = {tiles->starts, tiles->rows, step->selected};
    const double *inverse = step->inverses + (int64_t)column * TILE_AREA;
    double *target = step->selected + tile * TILE_AREA;
    int row = tiles->rows[tile];
    FOR_EACH_THREAD (thread)
        for (int at = thread; at < TILE_AREA; at += PATCHES * PATCHES) {
            shared->sum[at] = row == column ? inverse[at] : 0;
            target[at] = 0;
        }
    for (int64_t other = tiles->starts[column] + 1; other < tiles->starts[column + 1]; other++) {
        int inner = tiles->rows[other];
        const double *known = tiles_find(&selected, max_i(row, inner), min_i(row, inner));
        FOR_EACH_THREAD (thread) {
            load_tile(&shared->factors.left, known, row < inner, 1, thread);
            load_tile(&shared->factors.right, tiles->values + other * TILE_AREA, true, 1, thread);
        }
        GROUP_SYNC();
        FOR_EACH_THREAD (thread)
            subtract_patch(&shared->factors, thread % PATCHES * PATCH, thread / PATCHES * PATCH, shared->sum);
        GROUP_SYNC();
    }
    FOR_EACH_THREAD (thread) {
        load_tile(&shared->factors.left, shared->sum, false, -1, thread);
        load_tile(&shared->factors.right, inverse, false, 1, thread);
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        subtract_patch(&shared->factors, thread % PATCHES * PATCH, thread / PATCHES * PATCH, target);
}

GROUP_KERNEL(cholesky_invert_below, step, group, PATCHES *PATCHES, InverseShared, shared)
{
    int column = step->columns[group / step->tasks];
    int64_t tile = step->tiles.starts[column] + 1 + group % step->tasks;
    if (tile < step->tiles.starts[column + 1])
        invert_tile(step, column, tile, shared, PATCHES * PATCHES);
}

GROUP_KERNEL(cholesky_invert_diagonal, step, group, PATCHES *PATCHES, InverseShared, shared)
{
    invert_tile(step, step->columns[group], step->tiles.starts[step->columns[group]], shared, PATCHES * PATCHES);
}

#ifndef __CUDACC__ /* The rest runs on the host. */

static int64_t products_of(int64_t tiles_in_column)
{
    return tiles_in_column * (tiles_in_column - 1) / 2;
}

void cholesky_count(BitMatrix *pattern, Cholesky *cholesky)
{
    *cholesky = (Cholesky){.column_count = pattern->size};
    for (int column = 0; column < pattern->size; column++) {
        uint64_t *own = bit_row(pattern, column);
        int parent = bit_next(pattern, own, column + 1);
        for (int word = parent / 64; parent < pattern->size && word < pattern->words; word++)
            bit_row(pattern, parent)[word] |= own[word] & UINT64_MAX << (word == parent / 64 ? parent % 64 : 0);
        bit_set(own, column);
        int64_t tiles = bit_count(own, pattern->words);
        cholesky->tile_count += tiles;
        cholesky->product_count += products_of(tiles);
    }
}

size_t cholesky_bytes(int64_t column_count, int64_t tile_count)
{
    return tile_count * (TILE_AREA * sizeof(double) + sizeof(int32_t)) +
           (column_count + 1) * ((TILE_AREA + TILE_SIDE) * sizeof(double) + 2 * sizeof(int32_t));
}

static void list_tiles(const BitMatrix *pattern, Cholesky *cholesky)
{
    int count = 0;
    for (int column = 0; column < pattern->size; column++) {
        cholesky->starts[column] = count;
        for (int row = column; row < pattern->size; row = bit_next(pattern, bit_row(pattern, column), row + 1))
            cholesky->rows[count++] = row;
    }
    cholesky->starts[pattern->size] = count;
}

/* The parent in the elimination tree: the first row below the diagonal, or -1. */
static int parent_of(const Cholesky *cholesky, int column)
{
    int below = cholesky->starts[column] + 1;
    return below < cholesky->starts[column + 1] ? cholesky->rows[below] : -1;
}

/* Marks the column's rows as taken in this round, unless one is already. */
static bool claim_rows(const Cholesky *cholesky, int column, int32_t *taken_in, int round)
{
    for (int tile = cholesky->starts[column]; tile < cholesky->starts[column + 1]; tile++)
        if (taken_in[cholesky->rows[tile]] == round)
            return false;
    for (int tile = cholesky->starts[column]; tile < cholesky->starts[column + 1]; tile++)
        taken_in[cholesky->rows[tile]] = round;
    return true;
}

/* schedule[0, placed) has the columns that are in a round, and schedule[placed, ready) those that are ready for one. */
static Status schedule_rounds(Arena *arena, Cholesky *cholesky)
{
    int32_t *children, *taken_in, *schedule = cholesky->schedule;
    TRY(ARENA_ZEROED(arena, cholesky->column_count, &children));
    TRY(ARENA_ZEROED(arena, cholesky->column_count, &taken_in));
    int placed = 0, ready = 0;
    for (int column = 0; column < cholesky->column_count; column++) {
        if (children[column] == 0)
            schedule[ready++] = column;
        if (parent_of(cholesky, column) >= 0)
            children[parent_of(cholesky, column)]++;
    }
    while (placed < ready) {
        CholeskyRound *round = &cholesky->rounds[cholesky->round_count++];
        *round = (CholeskyRound){.first = placed};
        for (int i = placed, end = ready; i < end; i++) {
            int column = schedule[i], parent = parent_of(cholesky, column);
            if (!claim_rows(cholesky, column, taken_in, cholesky->round_count))
                continue;
            schedule[i] = schedule[placed];
            schedule[placed++] = column;
            round->count++;
            round->tallest = max_i(round->tallest, cholesky->starts[column + 1] - cholesky->starts[column]);
            if (parent >= 0 && --children[parent] == 0)
                schedule[ready++] = parent;
        }
    }
    return STATUS_OK;
}

Status cholesky_open(Compute *compute, const BitMatrix *pattern, Cholesky *cholesky)
{
    size_t columns = cholesky->column_count, index_count = 2 * columns + 1 + cholesky->tile_count;
    TRY(ARENA_NEW(&compute->arena, index_count, &cholesky->starts));
    cholesky->schedule = cholesky->starts + columns + 1;
    cholesky->rows = cholesky->schedule + columns;
    TRY(ARENA_NEW(&compute->arena, columns, &cholesky->rounds));
    list_tiles(pattern, cholesky);
    TRY(schedule_rounds(&compute->arena, cholesky));

    CholeskyStep *device = &cholesky->device;
    TRY(compute_upload_new(compute, "tile lists", cholesky->starts, index_count * sizeof(int32_t),
                           &device->tiles.starts));
    device->columns = device->tiles.starts + columns + 1;
    device->tiles.rows = device->columns + columns;
    TRY(DEVICE_NEW(compute, "reduced matrix", cholesky->tile_count * TILE_AREA, &device->tiles.values));
    TRY(DEVICE_NEW(compute, "diagonal inverses", columns * TILE_AREA, &device->inverses));
    return DEVICE_NEW(compute, "right-hand side", columns * TILE_SIDE, &device->vector);
}

static void launch_round(Compute *compute, const Cholesky *cholesky, Kernel *kernel, int round, int64_t tasks)
{
    CholeskyStep step = cholesky->device;
    step.columns += cholesky->rounds[round].first;
    step.tasks = (int)tasks;
    compute_launch(compute, kernel, &step, cholesky->rounds[round].count * tasks);
}

static void factor_round(Compute *compute, const Cholesky *cholesky, int round)
{
    int tallest = cholesky->rounds[round].tallest;
    launch_round(compute, cholesky, &kernel_cholesky_panel, round, tallest);
    launch_round(compute, cholesky, &kernel_cholesky_update, round, products_of(tallest));
}

static void substitute_back(Compute *compute, const Cholesky *cholesky)
{
    for (int round = cholesky->round_count - 1; round >= 0; round--)
        launch_round(compute, cholesky, &kernel_cholesky_back, round, 1);
}

static void record_solve(Compute *compute, const void *context)
{
    const Cholesky *cholesky = context;
    for (int round = 0; round < cholesky->round_count; round++)
        factor_round(compute, cholesky, round);
    substitute_back(compute, cholesky);
}

/* A small matrix is replayed as one graph. A large one goes in slices, so that it can be cancelled between them. */
Status cholesky_solve(Cholesky *cholesky, Deadline *deadline)
{
    int64_t slice = deadline->compute->tuning->cholesky_tile_products, products = 0;
    if (cholesky->product_count <= slice)
        return compute_replay(deadline->compute, &cholesky->graph, record_solve, cholesky);
    for (int round = 0; round < cholesky->round_count && !deadline->passed; round++) {
        factor_round(deadline->compute, cholesky, round);
        products += cholesky->rounds[round].count * products_of(cholesky->rounds[round].tallest);
        if (products >= slice) {
            products = 0;
            TRY(compute_wait(deadline->compute));
            TRY(deadline_check(deadline));
        }
    }
    if (!deadline->passed)
        substitute_back(deadline->compute, cholesky);
    return STATUS_OK;
}

void cholesky_solve_again(Compute *compute, const Cholesky *cholesky)
{
    for (int round = 0; round < cholesky->round_count; round++)
        launch_round(compute, cholesky, &kernel_cholesky_forward, round, 1);
    substitute_back(compute, cholesky);
}

Status cholesky_invert(Cholesky *cholesky, Deadline *deadline, Tiles *inverse)
{
    Compute *compute = deadline->compute;
    TRY(DEVICE_NEW(compute, "inverse matrix", cholesky->tile_count * TILE_AREA, &cholesky->device.selected));
    *inverse = (Tiles){cholesky->device.tiles.starts, cholesky->device.tiles.rows, cholesky->device.selected};
    int64_t products = 0;
    for (int round = cholesky->round_count - 1; round >= 0; round--) {
        int tallest = cholesky->rounds[round].tallest;
        launch_round(compute, cholesky, &kernel_cholesky_invert_below, round, tallest - 1);
        launch_round(compute, cholesky, &kernel_cholesky_invert_diagonal, round, 1);
        products += (int64_t)cholesky->rounds[round].count * tallest * tallest;
        if (products >= compute->tuning->cholesky_tile_products) {
            products = 0;
            TRY(compute_wait(compute));
            TRY(deadline_check(deadline));
        }
    }
    return STATUS_OK;
}

#endif
