/* Solves A x = b by supernodal right-looking Cholesky factorisation, A = L Lᵀ, on the tiles of cholesky.h. For each
 * column k:
 *
 *     cholesky_panel     L[k][k] = chol(A[k][k]),  L[i][k] = A[i][k] L[k][k]⁻ᵀ,  b[k] = L[k][k]⁻¹ b[k]
 *     cholesky_update    A[i][j] -= L[i][k] L[j][k]ᵀ,  b[i] -= L[i][k] b[k]           for tiles i ≥ j below k
 *
 * so the forward substitution is part of the factorisation. The columns j beyond k's supernode wait until all of its
 * columns are factored, and take their products in one pass, which is nearly all of the work. Then, from the last
 * column to the first:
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
 * The supernodes of one level of the elimination tree share their launches. What writes to the rows below them goes in
 * batches that have no row in common. No two groups then write the same tile, so no sum depends on timing. */
#include "kernels/bundle/cholesky.h"

KERNEL_DECLARE(cholesky_panel, CholeskyStep);           /* a task for each tile of the column */
KERNEL_DECLARE(cholesky_back_below, CholeskyStep);      /* BACK_PARTS tasks for each column */
KERNEL_DECLARE(cholesky_back, CholeskyStep);            /* one task */
KERNEL_DECLARE(cholesky_forward, CholeskyStep);         /* one task */
KERNEL_DECLARE(cholesky_invert_below, CholeskyStep);    /* a task for each tile below the diagonal */
KERNEL_DECLARE(cholesky_invert_diagonal, CholeskyStep); /* one task */

enum {
    VECTOR_THREAD = 2 * TILE_SIDE,
    PATCH = 4,
    PATCHES = TILE_SIDE / PATCH,
    BACK_THREADS = TILE_SIDE * PATCHES,
    BACK_PARTS = 8,
    PART_THREADS = BACK_THREADS / BACK_PARTS,
};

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
    Supernode node = step->supernodes[(uint32_t)group / step->tasks];
    int column = node.first + step->column, below = (int)((uint32_t)group % step->tasks);
    if (step->column >= node.width || step->column + below >= node.height)
        return;
    double *diagonal = supernode_tile(&step->tiles, &node, step->column, step->column);
    double *own = below ? diagonal + (int64_t)below * TILE_AREA : step->inverses + (int64_t)column * TILE_AREA;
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
    double parts[BACK_THREADS], rest[TILE_SIDE];
} BackShared;

/* One of a tile's BACK_THREADS patches, each a part of one of its columns, times x. */
DEVICE double patch_times_solved(const CholeskyStep *step, const Supernode *node, int row, int column, int patch)
{
    const double *values = supernode_tile(&step->tiles, node, row, column) + patch * PATCH;
    const double *known = step->vector + supernode_row(&step->tiles, node, row) * TILE_SIDE + patch % PATCHES * PATCH;
    return fma(values[0], known[0], values[1] * known[1]) + fma(values[2], known[2], values[3] * known[3]);
}

/* The rows below a tall supernode are too many for the one group of cholesky_back. Here a group takes a part of each
 * tile in a column, and its threads take turns at the rows. */
GROUP_KERNEL(cholesky_back_below, step, group, BACK_THREADS, BackShared, shared)
{
    Supernode node = step->supernodes[group / step->tasks];
    int column = (int)(group % step->tasks) / BACK_PARTS, first = (int)(group % BACK_PARTS) * PART_THREADS;
    if (column >= node.width)
        return;
    FOR_EACH_THREAD (thread) {
        double sum = 0;
        for (int row = node.width + thread / PART_THREADS; row < node.height; row += BACK_PARTS)
            sum += patch_times_solved(step, &node, row, column, first + thread % PART_THREADS);
        shared->parts[thread] = sum;
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        if (thread < PART_THREADS / PATCHES) {
            double sum = 0;
            for (int i = 0; i < BACK_PARTS * PATCHES; i++)
                sum += shared->parts[i / PATCHES * PART_THREADS + thread * PATCHES + i % PATCHES];
            step->vector[(node.first + column) * TILE_SIDE + first / PATCHES + thread] -= sum;
        }
}

/* It takes in the rows below the supernode if the step's `column` says so. */
GROUP_KERNEL(cholesky_back, step, group, BACK_THREADS, BackShared, shared)
{
    Supernode node = step->supernodes[group];
    int end = step->column == BELOW_SUPERNODE ? node.height : node.width;
    for (int column = node.width - 1; column >= 0; column--) {
        double *vector = step->vector + (node.first + column) * TILE_SIDE;
        const double *inverse = step->inverses + (int64_t)(node.first + column) * TILE_AREA;
        FOR_EACH_THREAD (thread) {
            double sum = 0;
            for (int row = column + 1; row < end; row++)
                sum += patch_times_solved(step, &node, row, column, thread);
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
                    sum = fma(inverse[k * TILE_SIDE + thread], shared->rest[k], sum);
                vector[thread] = sum;
            }
        GROUP_SYNC();
    }
}

/* The forward substitution by itself. */
GROUP_KERNEL(cholesky_forward, step, group, BACK_THREADS, TileLine, solved)
{
    Supernode node = step->supernodes[group];
    for (int column = 0; column < node.width; column++) {
        double *vector = step->vector + (node.first + column) * TILE_SIDE;
        const double *inverse = step->inverses + (int64_t)(node.first + column) * TILE_AREA;
        FOR_EACH_THREAD (thread)
            if (thread < TILE_SIDE) {
                double sum = 0;
                for (int k = 0; k < TILE_SIDE; k++)
                    sum = fma(inverse[thread * TILE_SIDE + k], vector[k], sum);
                solved->at[thread] = sum;
            }
        GROUP_SYNC();
        FOR_EACH_THREAD (thread) {
            int within = thread % TILE_SIDE;
            if (thread < TILE_SIDE)
                vector[within] = solved->at[within];
            for (int row = column + 1 + thread / TILE_SIDE; row < node.height; row += PATCHES) {
                const double *values = supernode_tile(&step->tiles, &node, row, column);
                double sum = 0;
                for (int k = 0; k < TILE_SIDE; k++)
                    sum = fma(values[k * TILE_SIDE + within], solved->at[k], sum);
                step->vector[supernode_row(&step->tiles, &node, row) * TILE_SIDE + within] -= sum;
            }
        }
        GROUP_SYNC();
    }
}

typedef struct {
    TileCopy left, right;
    double sum[TILE_AREA];
} InverseShared;

/* target -= left rightᵀ, for one thread's square. */
DEVICE void subtract_patch(const InverseShared *shared, int row, int column, double *target)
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
            load_tile(&shared->left, known, row < inner, 1, thread);
            load_tile(&shared->right, tiles->values + other * TILE_AREA, true, 1, thread);
        }
        GROUP_SYNC();
        FOR_EACH_THREAD (thread)
            subtract_patch(shared, thread % PATCHES * PATCH, thread / PATCHES * PATCH, shared->sum);
        GROUP_SYNC();
    }
    FOR_EACH_THREAD (thread) {
        load_tile(&shared->left, shared->sum, false, -1, thread);
        load_tile(&shared->right, inverse, false, 1, thread);
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        subtract_patch(shared, thread % PATCHES * PATCH, thread / PATCHES * PATCH, target);
}

GROUP_KERNEL(cholesky_invert_below, step, group, PATCHES *PATCHES, InverseShared, shared)
{
    Supernode node = step->supernodes[group / step->tasks];
    int column = node.first + step->column, below = 1 + (int)(group % step->tasks);
    if (step->column < node.width && step->column + below < node.height)
        invert_tile(step, column, step->tiles.starts[column] + below, shared, PATCHES * PATCHES);
}

GROUP_KERNEL(cholesky_invert_diagonal, step, group, PATCHES *PATCHES, InverseShared, shared)
{
    Supernode node = step->supernodes[group];
    int column = node.first + step->column;
    if (step->column < node.width)
        invert_tile(step, column, step->tiles.starts[column], shared, PATCHES * PATCHES);
}

#ifndef __CUDACC__ /* The rest runs on the host. */

/* To join a supernode, a column may be padded with zeros in one of PADDED_SHARE of its tiles. */
enum { MOST_WIDTH = 8, PADDED_SHARE = 6 };

/* Up to this many rows below a supernode, cholesky_back_below is not worth its launch. */
enum { FEW_ROWS = 8 };

static int64_t products_of(int64_t tiles_in_column)
{
    return tiles_in_column * (tiles_in_column - 1) / 2;
}

/* A column's parent in the elimination tree is its first row below the diagonal, and inherits the others. */
static void add_fill(BitMatrix *pattern, int32_t *children)
{
    for (int column = 0; column < pattern->size; column++) {
        uint64_t *own = bit_row(pattern, column);
        int parent = bit_next(pattern, own, column + 1);
        for (int word = parent / 64; parent < pattern->size && word < pattern->words; word++)
            bit_row(pattern, parent)[word] |= own[word] & UINT64_MAX << (word == parent / 64 ? parent % 64 : 0);
        bit_set(own, column);
        children[parent]++;
    }
}

/* From the last column to the first, each joins its parent's supernode if it is the only child, and nearly fills it. */
Status cholesky_analyse(Arena *arena, BitMatrix *pattern, Cholesky *cholesky)
{
    int32_t *children;
    Supernode *room;
    TRY(ARENA_ZEROED(arena, pattern->size + 1, &children));
    TRY(ARENA_NEW(arena, pattern->size, &room));
    add_fill(pattern, children);
    *cholesky = (Cholesky){.column_count = pattern->size};
    Supernode *end = room + pattern->size, *node = end;
    for (int column = pattern->size - 1; column >= 0; column--) {
        uint64_t *own = bit_row(pattern, column);
        int height = (int)bit_count(own, pattern->words);
        if (node < end && bit_next(pattern, own, column + 1) == column + 1 && children[column + 1] == 1 &&
            node->width < MOST_WIDTH && (node->height + 1 - height) * PADDED_SHARE <= height) {
            for (int word = 0; word < pattern->words; word++)
                own[word] |= bit_row(pattern, column + 1)[word];
            *node = (Supernode){column, node->width + 1, node->height + 1};
        } else {
            *--node = (Supernode){column, 1, height};
        }
        cholesky->tile_count += node->height;
        cholesky->product_count += products_of(node->height);
    }
    cholesky->supernodes = node;
    cholesky->supernode_count = (int)(end - node);
    return STATUS_OK;
}

size_t cholesky_bytes(int64_t column_count, int64_t tile_count)
{
    return tile_count * (TILE_AREA * sizeof(double) + sizeof(int32_t)) +
           (column_count + 1) * ((TILE_AREA + TILE_SIDE) * sizeof(double) + sizeof(int32_t) + sizeof(Supernode));
}

/* What goes to the device, in one piece. */
typedef struct {
    int32_t *starts, *rows;
    Supernode *schedule;
} TileLists;

static void list_tiles(const BitMatrix *pattern, const Cholesky *cholesky, const TileLists *lists)
{
    int count = 0;
    for (int column = 0; column < pattern->size; column++) {
        lists->starts[column] = count;
        for (int row = column; row < pattern->size; row = bit_next(pattern, bit_row(pattern, column), row + 1))
            lists->rows[count++] = row;
    }
    lists->starts[pattern->size] = count;
    for (Supernode *node = cholesky->supernodes; node < cholesky->supernodes + cholesky->supernode_count; node++)
        node->start = lists->starts[node->first];
}

static void batch_add(CholeskyBatch *batch, const Supernode *node)
{
    batch->count++;
    batch->widest = max_i(batch->widest, node->width);
    batch->tallest = max_i(batch->tallest, node->height);
    batch->most_below = max_i(batch->most_below, node->height - node->width);
}

/* Marks the rows below the supernode as taken in this batch, unless one is already. */
static bool claim_rows(const TileLists *lists, const Supernode *node, int32_t *taken_in, int batch)
{
    const int32_t *rows = lists->rows + node->start;
    for (int row = node->width; row < node->height; row++)
        if (taken_in[rows[row]] == batch)
            return false;
    for (int row = node->width; row < node->height; row++)
        taken_in[rows[row]] = batch;
    return true;
}

/* Sorts the level's supernodes into batches. */
static void batch_level(Cholesky *cholesky, const TileLists *lists, int32_t *taken_in, CholeskyLevel *level)
{
    for (int placed = level->all.first, end = placed + level->all.count; placed < end;) {
        CholeskyBatch *batch = &cholesky->batches[level->end_batch++];
        *batch = (CholeskyBatch){.first = placed};
        for (int i = placed; i < end; i++) {
            Supernode node = lists->schedule[i];
            if (!claim_rows(lists, &node, taken_in, level->end_batch))
                continue;
            lists->schedule[i] = lists->schedule[placed];
            lists->schedule[placed++] = node;
            batch_add(batch, &node);
        }
    }
}

/* A supernode's level is one above the highest of its children, all of which hang from its first column. */
static Status schedule_levels(Arena *arena, Cholesky *cholesky, const TileLists *lists)
{
    const Supernode *nodes = cholesky->supernodes, *end = nodes + cholesky->supernode_count;
    int32_t *level_of, *taken_in, *next;
    TRY(ARENA_ZEROED(arena, cholesky->column_count, &level_of));
    TRY(ARENA_ZEROED(arena, cholesky->column_count, &taken_in));
    TRY(ARENA_NEW(arena, cholesky->supernode_count, &next));
    TRY(ARENA_ZEROED(arena, cholesky->supernode_count, &cholesky->levels));
    TRY(ARENA_NEW(arena, cholesky->supernode_count, &cholesky->batches));
    for (const Supernode *node = nodes; node < end; node++) {
        int level = level_of[node->first];
        batch_add(&cholesky->levels[level].all, node);
        cholesky->level_count = max_i(cholesky->level_count, level + 1);
        if (node->height > node->width) {
            int32_t *parent = &level_of[lists->rows[node->start + node->width]];
            *parent = max_i(*parent, level + 1);
        }
    }
    for (int level = 0, count = 0; level < cholesky->level_count; count += cholesky->levels[level++].all.count)
        next[level] = cholesky->levels[level].all.first = count;
    for (const Supernode *node = nodes; node < end; node++)
        lists->schedule[next[level_of[node->first]]++] = *node;
    for (int level = 0, count = 0; level < cholesky->level_count; count = cholesky->levels[level++].end_batch) {
        cholesky->levels[level].first_batch = cholesky->levels[level].end_batch = count;
        batch_level(cholesky, lists, taken_in, &cholesky->levels[level]);
    }
    return STATUS_OK;
}

Status cholesky_open(Compute *compute, const BitMatrix *pattern, Cholesky *cholesky)
{
    size_t columns = cholesky->column_count, index_count = columns + 1 + cholesky->tile_count;
    size_t bytes = index_count * sizeof(int32_t) + cholesky->supernode_count * sizeof(Supernode);
    TileLists lists;
    TRY(arena_alloc(&compute->arena, bytes, &lists.starts));
    lists.rows = lists.starts + columns + 1;
    lists.schedule = (Supernode *)(lists.starts + index_count);
    list_tiles(pattern, cholesky, &lists);
    TRY(schedule_levels(&compute->arena, cholesky, &lists));

    CholeskyStep *device = &cholesky->device;
    TRY(compute_upload_new(compute, "tile lists", lists.starts, bytes, &device->tiles.starts));
    device->tiles.rows = device->tiles.starts + columns + 1;
    device->supernodes = (const Supernode *)(device->tiles.starts + index_count);
    TRY(DEVICE_NEW(compute, "reduced matrix", cholesky->tile_count * TILE_AREA, &device->tiles.values));
    TRY(DEVICE_NEW(compute, "diagonal inverses", columns * TILE_AREA, &device->inverses));
    return DEVICE_NEW(compute, "right-hand side", columns * TILE_SIDE, &device->vector);
}

static CholeskyStep step_of(const Cholesky *cholesky, const CholeskyBatch *batch, int column, int tasks)
{
    CholeskyStep step = cholesky->device;
    step.supernodes += batch->first;
    step.column = column;
    step.tasks = tasks;
    return step;
}

static void launch_batch(Compute *compute, const Cholesky *cholesky, Kernel *kernel, const CholeskyBatch *batch,
                         int column, int tasks)
{
    CholeskyStep step = step_of(cholesky, batch, column, tasks);
    compute_launch(compute, kernel, &step, (int64_t)batch->count * tasks);
}

static void launch_update(Compute *compute, const Cholesky *cholesky, const CholeskyBatch *batch, int column)
{
    UpdateRange range = update_range(batch->widest, batch->tallest, column);
    int targets = column == BELOW_SUPERNODE ? batch->most_below : range.end_target - range.first_target;
    int rows = column == BELOW_SUPERNODE ? batch->most_below : batch->tallest - range.first_target;
    int row_tasks = 1 + (int)divide_up(rows, UPDATE_ROWS);
    CholeskyStep step = step_of(cholesky, batch, column, row_tasks * (int)divide_up(targets, UPDATE_COLUMNS));
    step.row_tasks = row_tasks;
    LAUNCH(compute, cholesky_update, (int64_t)batch->count * step.tasks, &step);
}

static void factor_level(Compute *compute, const Cholesky *cholesky, const CholeskyLevel *level)
{
    for (int column = 0; column < level->all.widest; column++) {
        launch_batch(compute, cholesky, &kernel_cholesky_panel, &level->all, column, level->all.tallest - column);
        launch_update(compute, cholesky, &level->all, column);
    }
    for (int batch = level->first_batch; batch < level->end_batch; batch++)
        launch_update(compute, cholesky, &cholesky->batches[batch], BELOW_SUPERNODE);
}

static void substitute_back(Compute *compute, const Cholesky *cholesky)
{
    for (int level = cholesky->level_count - 1; level >= 0; level--) {
        const CholeskyBatch *all = &cholesky->levels[level].all;
        bool is_tall = all->most_below > FEW_ROWS;
        launch_batch(compute, cholesky, &kernel_cholesky_back_below, all, 0, is_tall ? all->widest * BACK_PARTS : 0);
        launch_batch(compute, cholesky, &kernel_cholesky_back, all, is_tall ? 0 : BELOW_SUPERNODE, 1);
    }
}

static void record_solve(Compute *compute, const void *context)
{
    const Cholesky *cholesky = context;
    for (int level = 0; level < cholesky->level_count; level++)
        factor_level(compute, cholesky, &cholesky->levels[level]);
    substitute_back(compute, cholesky);
}

/* Counts the products that have been queued, and now and then waits for them, so that the job can be cancelled. */
static Status pace(Deadline *deadline, int64_t more, int64_t *products)
{
    *products += more;
    if (*products < deadline->compute->tuning->cholesky_tile_products)
        return STATUS_OK;
    *products = 0;
    TRY(compute_wait(deadline->compute));
    return deadline_check(deadline);
}

/* A small matrix is replayed as one graph. A large one goes in slices. */
Status cholesky_solve(Cholesky *cholesky, Deadline *deadline)
{
    Compute *compute = deadline->compute;
    if (cholesky->product_count <= compute->tuning->cholesky_tile_products)
        return compute_replay(compute, &cholesky->graph, record_solve, cholesky);
    int64_t products = 0;
    for (int level = 0; level < cholesky->level_count && !deadline->passed; level++) {
        const CholeskyBatch *all = &cholesky->levels[level].all;
        factor_level(compute, cholesky, &cholesky->levels[level]);
        TRY(pace(deadline, products_of(all->tallest) * all->count * all->widest, &products));
    }
    if (!deadline->passed)
        substitute_back(compute, cholesky);
    return STATUS_OK;
}

void cholesky_solve_again(Compute *compute, const Cholesky *cholesky)
{
    for (int batch = 0; batch < cholesky->levels[cholesky->level_count - 1].end_batch; batch++)
        launch_batch(compute, cholesky, &kernel_cholesky_forward, &cholesky->batches[batch], 0, 1);
    substitute_back(compute, cholesky);
}

Status cholesky_invert(Cholesky *cholesky, Deadline *deadline, Tiles *inverse)
{
    Compute *compute = deadline->compute;
    TRY(DEVICE_NEW(compute, "inverse matrix", cholesky->tile_count * TILE_AREA, &cholesky->device.selected));
    *inverse = (Tiles){cholesky->device.tiles.starts, cholesky->device.tiles.rows, cholesky->device.selected};
    int64_t products = 0;
    for (int level = cholesky->level_count - 1; level >= 0; level--) {
        const CholeskyBatch *all = &cholesky->levels[level].all;
        for (int column = all->widest - 1; column >= 0; column--) {
            launch_batch(compute, cholesky, &kernel_cholesky_invert_below, all, column, all->tallest - column - 1);
            launch_batch(compute, cholesky, &kernel_cholesky_invert_diagonal, all, column, 1);
            TRY(pace(deadline, 2 * products_of(all->tallest) * all->count, &products));
        }
    }
    return STATUS_OK;
}

#endif
