#include "kernels/grid/fft_tiles.h"

SPECIALIZED void butterfly(Wave *a, Wave *b, Wave twiddle, bool inverse)
{
    if (inverse) {
        Wave sum = wave_of(lanes_fma(b->re, twiddle.re, lanes_fma(b->im, twiddle.im, a->re)),
                           lanes_fma(b->im, twiddle.re, lanes_fma(-b->re, twiddle.im, a->im)));
        *b = wave_of(lanes_fma(lanes_of(2), a->re, -sum.re), lanes_fma(lanes_of(2), a->im, -sum.im));
        *a = sum;
    } else {
        Wave difference = wave_of(a->re - b->re, a->im - b->im);
        *a = wave_of(a->re + b->re, a->im + b->im);
        *b = wave_times(difference, twiddle);
    }
}

SPECIALIZED Wave root_of(const FftArgs *args, const FftStage *stage, uint32_t number)
{
    Wave root = wave_of(lanes_of(0), lanes_of(0));
    UNROLL
    for (int lane = 0; lane < LANES; lane++) {
        Complex found = args->roots[((number + lane) & stage->root_mask) >> stage->mask_shift << stage->root_shift];
        LANE(root.re, lane) = found.re;
        LANE(root.im, lane) = found.im;
    }
    return root;
}

SPECIALIZED void run_step(const FftArgs *args, const Holding *holding, int step, bool inverse, int thread, Cells *cells)
{
    const uint32_t number = first_number(holding, step, thread);
    Wave roots[FFT_STEP_BITS];
    UNROLL
    for (int bit = 0; bit < FFT_STEP_BITS; bit++)
        roots[bit] = root_of(args, &args->pass.stages[step][bit], number);
    UNROLL
    for (int done = 0; done < FFT_STEP_BITS; done++) {
        const int bit = inverse ? done : FFT_STEP_BITS - 1 - done, half = 1 << bit;
        const FftStage *stage = &args->pass.stages[step][bit];
        if (step == MIDDLE_STEP && !stage->runs)
            continue;
        UNROLL
        for (int turn = 0; turn < half; turn++) {
            Wave twiddle = step == LOW_STEP ? wave_of_one(stage->turns[turn])
                           : turn           ? wave_times(roots[bit], wave_of_one(stage->turns[turn]))
                                            : roots[bit];
            UNROLL
            for (int i = turn; i < CELLS; i += 2 * half)
                butterfly(&cells->at[i], &cells->at[i + half], twiddle, inverse);
        }
    }
}

PACKED_GROUP_KERNEL(fft_outer_forward, args, group, VECTORS, 3, FftShared, shared)
{
    const Holding holding = holding_of(args, group);
    Cells cells;
    FOR_EACH_VECTOR (thread) {
        if (args->is_outermost) {
            if (!gather_rows(args, &holding, thread, &cells))
                for (int lane = 0; lane < LANES; lane++)
                    gather(args, &holding, thread, lane, &cells);
        } else {
            move_tile_cells(&holding, HIGH_STEP, thread, false, &cells);
        }
        run_step(args, &holding, HIGH_STEP, false, thread, &cells);
        move_shared_cells(shared, HIGH_STEP, thread, true, &cells);
    }
    GROUP_SYNC();
    FOR_EACH_VECTOR (thread) {
        move_shared_cells(shared, MIDDLE_STEP, thread, false, &cells);
        run_step(args, &holding, MIDDLE_STEP, false, thread, &cells);
        move_tile_cells(&holding, MIDDLE_STEP, thread, true, &cells);
    }
}

SPECIALIZED void step_in_shared(const FftArgs *args, const Holding *holding, bool inverse, FftShared *shared)
{
    const int group_threads = VECTORS;
    GROUP_SYNC();
    FOR_EACH_VECTOR (thread) {
        Cells cells;
        move_shared_cells(shared, MIDDLE_STEP, thread, false, &cells);
        run_step(args, holding, MIDDLE_STEP, inverse, thread, &cells);
        move_shared_cells(shared, MIDDLE_STEP, thread, true, &cells);
    }
    GROUP_SYNC();
}

/* The spectrum is stored in the order in which the threads want it. */
PACKED_GROUP_KERNEL(fft_inner, args, group, VECTORS, 3, FftShared, shared)
{
    Holding holding = holding_of(args, group);
    holding.low = holding.run_bits = 0; /* as they are, but now the compiler knows */
    Cells cells;
    FOR_EACH_VECTOR (thread) {
        move_tile_cells(&holding, HIGH_STEP, thread, false, &cells);
        run_step(args, &holding, HIGH_STEP, false, thread, &cells);
        move_shared_cells(shared, HIGH_STEP, thread, true, &cells);
    }
    step_in_shared(args, &holding, false, shared);
    FOR_EACH_VECTOR (thread) {
        move_shared_cells(shared, LOW_STEP, thread, false, &cells);
        run_step(args, &holding, LOW_STEP, false, thread, &cells);
        if (!args->spectrum) {
            const float scale = 1.0f / (float)(1u << fft_tile_bits(&args->tiling));
            UNROLL
            for (int i = 0; i < CELLS; i++)
                cells.at[i] = wave_of(cells.at[i].re * scale, cells.at[i].im * scale);
            move_tile_cells(&holding, HIGH_STEP, thread, true, &cells);
            continue;
        }
        UNROLL
        for (int i = 0; i < CELLS; i++)
            cells.at[i] =
                wave_times(cells.at[i], ((const Wave *)(args->spectrum + holding.base + thread))[i * VECTORS]);
        run_step(args, &holding, LOW_STEP, true, thread, &cells);
        move_shared_cells(shared, LOW_STEP, thread, true, &cells);
    }
    if (!args->spectrum)
        return;
    step_in_shared(args, &holding, true, shared);
    FOR_EACH_VECTOR (thread) {
        move_shared_cells(shared, HIGH_STEP, thread, false, &cells);
        run_step(args, &holding, HIGH_STEP, true, thread, &cells);
        move_tile_cells(&holding, HIGH_STEP, thread, true, &cells);
    }
}

PACKED_GROUP_KERNEL(fft_outer_inverse, args, group, VECTORS, 3, FftShared, shared)
{
    const Holding holding = holding_of(args, group);
    Cells cells;
    FOR_EACH_VECTOR (thread) {
        move_tile_cells(&holding, MIDDLE_STEP, thread, false, &cells);
        run_step(args, &holding, MIDDLE_STEP, true, thread, &cells);
        move_shared_cells(shared, MIDDLE_STEP, thread, true, &cells);
    }
    GROUP_SYNC();
    FOR_EACH_VECTOR (thread) {
        move_shared_cells(shared, HIGH_STEP, thread, false, &cells);
        run_step(args, &holding, HIGH_STEP, true, thread, &cells);
        if (args->is_outermost) {
            if (scatter_rows(args, &holding, thread, &cells))
                continue;
            for (int lane = 0; lane < LANES; lane++) {
                scatter(args, &holding, 0, thread, lane, &cells);
                scatter(args, &holding, 1, thread, lane, &cells);
            }
        } else {
            move_tile_cells(&holding, HIGH_STEP, thread, true, &cells);
        }
    }
}

KERNEL(fft_roots, args, k)
{
    double angle = -2 * PI * (double)k / (double)(1u << args->bits);
    Complex root = {(float)cos(angle), (float)sin(angle)};
    args->roots[k] = root;
}
