/* Which cells of a tile a thread holds, and where they lie in memory. */
#pragma once

#include "kernels/grid/waves.h"

/* The step of a group's cells that a thread holds: the cells whose places differ only in that step's bits. */
enum { LOW_STEP, MIDDLE_STEP, HIGH_STEP };

enum { THREADS = 256, VECTORS = THREADS / (int)LANES, CELLS = FFT_THREAD_CELLS, GROUP_CELLS = 1 << FFT_GROUP_BITS };

typedef struct {
    Wave at[CELLS];
} Cells;

typedef struct {
    Wave waves[GROUP_CELLS / (int)LANES + GROUP_CELLS / 16];
} FftShared;

typedef struct {
    int run_bits, low;
    uint32_t base; /* the bits of the number that the group's cells share */
    int64_t pair;  /* within the batch */
    Wave *waves;
} Holding;

DEVICE Holding holding_of(const FftArgs *args, int64_t group)
{
    const FftPass *pass = &args->pass;
    int run_bits = FFT_GROUP_BITS - (pass->high - pass->low), between = pass->low - run_bits;
    int tile_bits = fft_tile_bits(&args->tiling), group_bits = tile_bits - FFT_GROUP_BITS;
    uint32_t within = (uint32_t)group & ((1u << group_bits) - 1);
    uint32_t base = (within >> between) << pass->high | (within & ((1u << between) - 1)) << run_bits;
    Holding holding = {run_bits, pass->low, base, group >> group_bits,
                       (Wave *)(args->pairs + (group >> group_bits << tile_bits))};
    return holding;
}

/* Of a thread's first cell, or of what its cell `i` adds to that. */
DEVICE uint32_t place_of(int step, uint32_t thread, uint32_t i)
{
    int shift = step * FFT_STEP_BITS;
    return (thread >> shift) << (shift + FFT_STEP_BITS) | i << shift | (thread & ((1u << shift) - 1));
}

DEVICE uint32_t number_bits(const Holding *holding, uint32_t place)
{
    return (place >> holding->run_bits) << holding->low | (place & ((1u << holding->run_bits) - 1));
}

DEVICE uint32_t first_number(const Holding *holding, int step, int thread)
{
    return holding->base | number_bits(holding, place_of(step, thread, 0));
}

SPECIALIZED void move_tile_cells(const Holding *holding, int step, int thread, bool stores, Cells *cells)
{
    Wave *first = holding->waves + first_number(holding, step, thread) / LANES;
    UNROLL
    for (int i = 0; i < CELLS; i++) {
        Wave *cell = first + number_bits(holding, place_of(step, 0, i)) / LANES;
        copy_wave(stores ? cell : &cells->at[i], stores ? &cells->at[i] : cell);
    }
}

/* Gaps in the layout keep every step off its own banks. */
DEVICE uint32_t shared_slot(uint32_t place)
{
    return place / LANES + place / 16;
}

SPECIALIZED void move_shared_cells(FftShared *shared, int step, int thread, bool stores, Cells *cells)
{
    Wave *first = &shared->waves[shared_slot(place_of(step, thread, 0))];
    UNROLL
    for (int i = 0; i < CELLS; i++) {
        Wave *cell = first + shared_slot(place_of(step, 0, i)), *mine = &cells->at[i];
        if (step != LOW_STEP || LANES == 1) {
            copy_wave(stores ? cell : mine, stores ? mine : cell);
            continue;
        }
        UNROLL
        for (int lane = 0; lane < LANES; lane++) { /* here neighbouring threads hold cells that lie apart */
            Wave *held = cell + shared_slot(place_of(step, lane, 0)), *to = stores ? held : mine;
            LANE(to->re, stores ? i % LANES : lane) = stores ? LANE(mine->re, lane) : LANE(held->re, i % LANES);
            LANE(to->im, stores ? i % LANES : lane) = stores ? LANE(mine->im, lane) : LANE(held->im, i % LANES);
        }
    }
}
