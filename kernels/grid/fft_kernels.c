#include "kernels/grid/fft.h"

/* The step of a group's cells that a thread holds: the cells whose places differ only in that step's bits. */
enum { LOW_STEP, MIDDLE_STEP, HIGH_STEP };

enum { THREADS = 256, CELLS = FFT_THREAD_CELLS, GROUP_CELLS = 1 << FFT_GROUP_BITS };

typedef struct {
    Complex at[CELLS];
} Cells;

typedef struct {
    Complex cells[GROUP_CELLS + GROUP_CELLS / 16];
} FftShared;

typedef struct {
    int run_bits, low;
    uint32_t base; /* the bits of the number that the group's cells share */
    int64_t pair;  /* within the batch */
    Complex *cells;
} Holding;

DEVICE Complex complex_of(float re, float im)
{
    Complex made = {re, im};
    return made;
}

DEVICE Complex complex_times(Complex a, Complex b)
{
    return complex_of(fmaf(a.re, b.re, -a.im * b.im), fmaf(a.re, b.im, a.im * b.re));
}

DEVICE Holding holding_of(const FftArgs *args, int64_t group)
{
    const FftPass *pass = &args->pass;
    int run_bits = FFT_GROUP_BITS - (pass->high - pass->low), between = pass->low - run_bits;
    int tile_bits = fft_tile_bits(&args->tiling), group_bits = tile_bits - FFT_GROUP_BITS;
    uint32_t within = (uint32_t)group & ((1u << group_bits) - 1);
    uint32_t base = (within >> between) << pass->high | (within & ((1u << between) - 1)) << run_bits;
    Holding holding = {run_bits, pass->low, base, group >> group_bits,
                       args->pairs + (group >> group_bits << tile_bits)};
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
    Complex *first = holding->cells + first_number(holding, step, thread);
    UNROLL
    for (int i = 0; i < CELLS; i++) {
        Complex *cell = first + number_bits(holding, place_of(step, 0, i));
        *(stores ? cell : &cells->at[i]) = *(stores ? &cells->at[i] : cell);
    }
}

/* Gaps in the layout keep every step off its own banks. */
SPECIALIZED void move_shared_cells(FftShared *shared, int step, int thread, bool stores, Cells *cells)
{
    Complex *first = &shared->cells[place_of(step, thread, 0) + place_of(step, thread, 0) / 16];
    UNROLL
    for (int i = 0; i < CELLS; i++) {
        Complex *cell = first + place_of(step, 0, i) + place_of(step, 0, i) / 16;
        *(stores ? cell : &cells->at[i]) = *(stores ? &cells->at[i] : cell);
    }
}

DEVICE void butterfly(Complex *a, Complex *b, Complex twiddle, bool inverse)
{
    if (inverse) {
        Complex sum = complex_of(fmaf(b->re, twiddle.re, fmaf(b->im, twiddle.im, a->re)),
                                 fmaf(b->im, twiddle.re, fmaf(-b->re, twiddle.im, a->im)));
        *b = complex_of(fmaf(2, a->re, -sum.re), fmaf(2, a->im, -sum.im));
        *a = sum;
    } else {
        Complex difference = complex_of(a->re - b->re, a->im - b->im);
        *a = complex_of(a->re + b->re, a->im + b->im);
        *b = complex_times(difference, twiddle);
    }
}

SPECIALIZED void run_step(const FftArgs *args, const Holding *holding, int step, bool inverse, int thread, Cells *cells)
{
    const uint32_t number = first_number(holding, step, thread);
    Complex roots[FFT_STEP_BITS];
    UNROLL
    for (int bit = 0; bit < FFT_STEP_BITS; bit++) {
        const FftStage *stage = &args->pass.stages[step][bit];
        roots[bit] = args->roots[(number & stage->root_mask) >> stage->mask_shift << stage->root_shift];
    }
    UNROLL
    for (int done = 0; done < FFT_STEP_BITS; done++) {
        const int bit = inverse ? done : FFT_STEP_BITS - 1 - done, half = 1 << bit;
        const FftStage *stage = &args->pass.stages[step][bit];
        if (step == MIDDLE_STEP && !stage->runs)
            continue;
        UNROLL
        for (int turn = 0; turn < half; turn++) {
            Complex twiddle = step == LOW_STEP ? stage->turns[turn]
                              : turn           ? complex_times(roots[bit], stage->turns[turn])
                                               : roots[bit];
            UNROLL
            for (int i = turn; i < CELLS; i += 2 * half)
                butterfly(&cells->at[i], &cells->at[i + half], twiddle, inverse);
        }
    }
}

/* A thread's cells of one tile in the outermost pass: a line along the top axis. */
typedef struct {
    bool present;
    int32_t within[3], corner[3]; /* its first cell in the tile, and the tile's place among the others */
} TileLine;

DEVICE TileLine tile_line(const FftArgs *args, const Holding *holding, int part, int thread)
{
    const FftTiling *tiling = &args->tiling;
    uint32_t tile = (uint32_t)(2 * (args->first_pair + holding->pair) + part);
    uint32_t number = first_number(holding, HIGH_STEP, thread);
    TileLine line;
    line.present = tile < fft_tile_count(tiling);
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        line.within[axis] = (int32_t)(number & ((1u << tiling->bits[axis]) - 1));
        line.corner[axis] = (int32_t)(tile % (uint32_t)tiling->tiles[axis]) * tiling->step[axis];
        number >>= tiling->bits[axis];
        tile /= (uint32_t)tiling->tiles[axis];
    }
    return line;
}

DEVICE int32_t top_of(const FftArgs *args, const int32_t values[3])
{
    return args->top_axis == 2 ? values[2] : args->top_axis == 1 ? values[1] : values[0];
}

DEVICE int64_t top_stride(const FftArgs *args, const Block *block)
{
    return block_index(block, args->top_axis == 0, args->top_axis == 1, args->top_axis == 2);
}

SPECIALIZED void gather_line(const FftArgs *args, TileLine line, float values[CELLS])
{
    const Volume *input = &args->input;
    const int top = args->top_axis, apart = 1 << (args->tiling.bits[top] - FFT_STEP_BITS);
    int32_t cell[3], slot[3];
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        cell[axis] = args->tiling.origin[axis] + line.corner[axis] + line.within[axis];
        slot[axis] = axis == top ? 0 : volume_slot(input, axis, cell[axis]);
    }
    const bool is_held = line.present && (slot[0] | slot[1] | slot[2]) >= 0;
    const float *data =
        (const float *)input->data + (is_held ? block_index(&input->held, slot[0], slot[1], slot[2]) : 0);
    const int64_t stride = top_stride(args, &input->held);
    const int32_t first = top_of(args, cell), start = first - input->held.first[top], span = (CELLS - 1) * apart;
    if (is_held && first >= 0 && first + span < input->size[top] && start >= 0 &&
        start + span < input->held.size[top]) {
        UNROLL
        for (int i = 0; i < CELLS; i++)
            values[i] = data[(start + i * apart) * stride];
        return;
    }
    UNROLL
    for (int i = 0; i < CELLS; i++) {
        int32_t along = is_held ? volume_slot(input, top, first + i * apart) : -1;
        values[i] = along < 0 ? input->border_value : data[along * stride];
    }
}

SPECIALIZED void gather(const FftArgs *args, const Holding *holding, int thread, Cells *cells)
{
    float values[2][CELLS], poison = 0;
    UNROLL
    for (int part = 0; part < 2; part++)
        gather_line(args, tile_line(args, holding, part, thread), values[part]);
    UNROLL
    for (int i = 0; i < CELLS; i++)
        poison = fmaf(values[0][i], 0, fmaf(values[1][i], 0, poison));
    if (poison != 0)
        atomic_max_u32(args->has_gaps, 1);
    UNROLL
    for (int part = 0; part < 2; part++) {
        if (poison == 0 && args->content == FFT_VALUES)
            break;
        UNROLL
        for (int i = 0; i < CELLS; i++) {
            float *value = &values[part][i];
            bool is_gap = !isfinite(*value);
            *value = args->content == FFT_GAPS        ? is_gap
                     : args->content == FFT_FOOTPRINT ? *value != 0
                     : is_gap                         ? 0
                                                      : *value;
        }
    }
    UNROLL
    for (int i = 0; i < CELLS; i++)
        cells->at[i] = complex_of(values[0][i], values[1][i]);
}

/* The first cells of a tile have wrapped around, and are no outputs. */
SPECIALIZED void scatter(const FftArgs *args, const Holding *holding, int part, int thread, const Cells *cells)
{
    const TileLine line = tile_line(args, holding, part, thread);
    const int top = args->top_axis, apart = 1 << (args->tiling.bits[top] - FFT_STEP_BITS);
    int32_t valid[3], count[3];
    bool writes = line.present;
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        valid[axis] = line.within[axis] - ((1 << args->tiling.bits[axis]) - args->tiling.step[axis]);
        count[axis] = args->block.size[axis] - line.corner[axis];
        writes &= axis == top || (uint32_t)valid[axis] < (uint32_t)count[axis];
    }
    if (!writes)
        return;
    const int64_t first =
        block_index(&args->block, line.corner[0] + valid[0], line.corner[1] + valid[1], line.corner[2] + valid[2]);
    const int64_t stride = top_stride(args, &args->block) * apart;
    UNROLL
    for (int i = 0; i < CELLS; i++) {
        float value = part ? cells->at[i].im : cells->at[i].re;
        if ((uint32_t)(top_of(args, valid) + i * apart) < (uint32_t)top_of(args, count) &&
            (args->content == FFT_VALUES || value > 0.5f))
            args->output[first + i * stride] = args->content == FFT_VALUES ? value : NAN;
    }
}

PACKED_GROUP_KERNEL(fft_outer_forward, args, group, THREADS, 3, FftShared, shared)
{
    const Holding holding = holding_of(args, group);
    Cells cells;
    FOR_EACH_THREAD (thread) {
        if (args->is_outermost)
            gather(args, &holding, thread, &cells);
        else
            move_tile_cells(&holding, HIGH_STEP, thread, false, &cells);
        run_step(args, &holding, HIGH_STEP, false, thread, &cells);
        move_shared_cells(shared, HIGH_STEP, thread, true, &cells);
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        move_shared_cells(shared, MIDDLE_STEP, thread, false, &cells);
        run_step(args, &holding, MIDDLE_STEP, false, thread, &cells);
        move_tile_cells(&holding, MIDDLE_STEP, thread, true, &cells);
    }
}

SPECIALIZED void step_in_shared(const FftArgs *args, const Holding *holding, bool inverse, FftShared *shared)
{
    const int group_threads = THREADS;
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        Cells cells;
        move_shared_cells(shared, MIDDLE_STEP, thread, false, &cells);
        run_step(args, holding, MIDDLE_STEP, inverse, thread, &cells);
        move_shared_cells(shared, MIDDLE_STEP, thread, true, &cells);
    }
    GROUP_SYNC();
}

/* The spectrum is stored in the order in which the threads want it. */
PACKED_GROUP_KERNEL(fft_inner, args, group, THREADS, 3, FftShared, shared)
{
    Holding holding = holding_of(args, group);
    holding.low = holding.run_bits = 0; /* as they are, but now the compiler knows */
    Cells cells;
    FOR_EACH_THREAD (thread) {
        move_tile_cells(&holding, HIGH_STEP, thread, false, &cells);
        run_step(args, &holding, HIGH_STEP, false, thread, &cells);
        move_shared_cells(shared, HIGH_STEP, thread, true, &cells);
    }
    step_in_shared(args, &holding, false, shared);
    FOR_EACH_THREAD (thread) {
        move_shared_cells(shared, LOW_STEP, thread, false, &cells);
        run_step(args, &holding, LOW_STEP, false, thread, &cells);
        if (!args->spectrum) {
            const float scale = 1.0f / (float)(1u << fft_tile_bits(&args->tiling));
            UNROLL
            for (int i = 0; i < CELLS; i++)
                cells.at[i] = complex_of(cells.at[i].re * scale, cells.at[i].im * scale);
            move_tile_cells(&holding, HIGH_STEP, thread, true, &cells);
            continue;
        }
        UNROLL
        for (int i = 0; i < CELLS; i++)
            cells.at[i] = complex_times(cells.at[i], (args->spectrum + holding.base + thread)[i * THREADS]);
        run_step(args, &holding, LOW_STEP, true, thread, &cells);
        move_shared_cells(shared, LOW_STEP, thread, true, &cells);
    }
    if (!args->spectrum)
        return;
    step_in_shared(args, &holding, true, shared);
    FOR_EACH_THREAD (thread) {
        move_shared_cells(shared, HIGH_STEP, thread, false, &cells);
        run_step(args, &holding, HIGH_STEP, true, thread, &cells);
        move_tile_cells(&holding, HIGH_STEP, thread, true, &cells);
    }
}

PACKED_GROUP_KERNEL(fft_outer_inverse, args, group, THREADS, 3, FftShared, shared)
{
    const Holding holding = holding_of(args, group);
    Cells cells;
    FOR_EACH_THREAD (thread) {
        move_tile_cells(&holding, MIDDLE_STEP, thread, false, &cells);
        run_step(args, &holding, MIDDLE_STEP, true, thread, &cells);
        move_shared_cells(shared, MIDDLE_STEP, thread, true, &cells);
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        move_shared_cells(shared, HIGH_STEP, thread, false, &cells);
        run_step(args, &holding, HIGH_STEP, true, thread, &cells);
        if (args->is_outermost) {
            scatter(args, &holding, 0, thread, &cells);
            scatter(args, &holding, 1, thread, &cells);
        } else {
            move_tile_cells(&holding, HIGH_STEP, thread, true, &cells);
        }
    }
}

KERNEL(fft_roots, args, k)
{
    double angle = -2 * PI * (double)k / (double)(1u << args->bits);
    args->roots[k] = complex_of((float)cos(angle), (float)sin(angle));
}
