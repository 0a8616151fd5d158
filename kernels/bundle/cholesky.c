#include "kernels/bundle/cholesky.h"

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

/* The first row below the diagonal, or -1. */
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

/* The schedule is its own queue: past the columns that are placed stand those whose children all are. */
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

Status cholesky_solve(Cholesky *cholesky, Pace *pace)
{
    int64_t slice = pace->compute->tuning->cholesky_tile_products, products = 0;
    if (cholesky->product_count <= slice)
        return compute_replay(pace->compute, &cholesky->graph, record_solve, cholesky);
    for (int round = 0; round < cholesky->round_count && !pace->late; round++) {
        factor_round(pace->compute, cholesky, round);
        products += cholesky->rounds[round].count * products_of(cholesky->rounds[round].tallest);
        if (products >= slice) {
            products = 0;
            TRY(compute_wait(pace->compute));
            TRY(pace_check(pace));
        }
    }
    if (!pace->late)
        substitute_back(pace->compute, cholesky);
    return STATUS_OK;
}
