#include "kernels/grid/fft.h"

/* In each step, a thread holds the cells whose places differ only in that step's bits. */
enum { LOW_STEP, MIDDLE_STEP, HIGH_STEP };

enum { THREADS = 256, CELLS = FFT_THREAD_CELLS, GROUP_CELLS = 1 << FFT_GROUP_BITS };

typedef struct {
    Complex at[CELLS];
} Cells;

typedef struct {
    Complex cells[GROUP_CELLS + GROUP_CELLS / 16];
} FftShared;

/* Where a group's cells lie in their pair of tiles. */
typedef struct {
    int run_bits, low;
    uint32_t base; /* the bits of the number that the group's cells share */
    int64_t pair;  /* within the batch */
    Complex *cells;
} GroupCells;

DEVICE GroupCells group_cells(const FftArgs *args, int64_t group)
{
    const FftPass *pass = &args->pass;
    int run_bits = FFT_GROUP_BITS - (pass->high - pass->low), between = pass->low - run_bits;
    int tile_bits = args->tile_bits, group_bits = tile_bits - FFT_GROUP_BITS;
    uint32_t within = (uint32_t)group & ((1u << group_bits) - 1);
    uint32_t base = (within >> between) << pass->high | (within & ((1u << between) - 1)) << run_bits;
    GroupCells held = {run_bits, pass->low, base, group >> group_bits,
                       args->batch.pairs + (group >> group_bits << tile_bits)};
    return held;
}

/* The place in the group of a thread's cell `i`. The thread's bits and those of `i` are disjoint, so they add up. */
DEVICE uint32_t place_of(int step, uint32_t thread, uint32_t i)
{
    int shift = step * FFT_STEP_BITS;
    return (thread >> shift) << (shift + FFT_STEP_BITS) | i << shift | (thread & ((1u << shift) - 1));
}

DEVICE uint32_t number_bits(const GroupCells *held, uint32_t place)
{
    return (place >> held->run_bits) << held->low | (place & ((1u << held->run_bits) - 1));
}

DEVICE uint32_t first_number(const GroupCells *held, int step, int thread)
{
    return held->base | number_bits(held, place_of(step, thread, 0));
}

SPECIALIZED void move_tile_cells(const GroupCells *held, int step, int thread, bool stores, Cells *cells)
{
    Complex *first = held->cells + first_number(held, step, thread);
    UNROLL
    for (int i = 0; i < CELLS; i++) {
        Complex *cell = first + number_bits(held, place_of(step, 0, i));
        *(stores ? cell : &cells->at[i]) = stores ? cells->at[i] : *cell;
    }
}

/* One slot of padding after every 16 keeps all three steps free of bank conflicts. */
DEVICE uint32_t shared_slot(uint32_t place)
{
    return place + place / 16;
}

SPECIALIZED void move_shared_cells(FftShared *shared, int step, int thread, bool stores, Cells *cells)
{
    Complex *first = &shared->cells[shared_slot(place_of(step, thread, 0))];
    UNROLL
    for (int i = 0; i < CELLS; i++) {
        Complex *cell = first + shared_slot(place_of(step, 0, i));
        *(stores ? cell : &cells->at[i]) = stores ? cells->at[i] : *cell;
    }
}

/* A thread's cells of one tile in the outermost pass: a line along the top axis. */
typedef struct {
    bool present;
    int32_t within[3], corner[3]; /* its first cell in the tile, and the tile's place among the others */
} TileLine;

DEVICE TileLine tile_line(const FftArgs *args, const GroupCells *held, int part, int thread)
{
    const FftTiling *tiling = &args->batch.tiling;
    uint32_t tile = (uint32_t)(2 * (args->batch.first_pair + held->pair) + part);
    uint32_t number = first_number(held, HIGH_STEP, thread);
    TileLine line;
    line.present = tile < fft_tile_count(tiling);
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        line.within[axis] = (int32_t)(number & ((1u << args->bits[axis]) - 1));
        line.corner[axis] = (int32_t)(tile % (uint32_t)tiling->tiles[axis]) * tiling->step[axis];
        number >>= args->bits[axis];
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
    const Volume *input = &args->batch.input;
    const int top = args->top_axis, apart = 1 << (args->bits[top] - FFT_STEP_BITS);
    int32_t cell[3], slot[3];
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        cell[axis] = args->batch.tiling.origin[axis] + line.corner[axis] + line.within[axis];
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

/* Reads a thread's cells of both tiles from the input. `zero_if_finite` becomes NaN if any of them is not finite. */
SPECIALIZED void gather(const FftArgs *args, const GroupCells *held, int thread, Cells *cells)
{
    float values[2][CELLS], zero_if_finite = 0;
    UNROLL
    for (int part = 0; part < 2; part++)
        gather_line(args, tile_line(args, held, part, thread), values[part]);
    UNROLL
    for (int i = 0; i < CELLS; i++)
        zero_if_finite = fmaf(values[0][i], 0, fmaf(values[1][i], 0, zero_if_finite));
    if (zero_if_finite != 0)
        atomic_max_u32(args->batch.has_gaps, 1);
    UNROLL
    for (int part = 0; part < 2; part++) {
        if (zero_if_finite == 0 && args->batch.content == FFT_VALUES)
            break;
        UNROLL
        for (int i = 0; i < CELLS; i++)
            fft_take_content(&args->batch.content, &values[part][i]);
    }
    UNROLL
    for (int i = 0; i < CELLS; i++) {
        cells->at[i].re = values[0][i];
        cells->at[i].im = values[1][i];
    }
}

/* Writes a thread's cells of one tile to the output, but for those that have wrapped around. */
SPECIALIZED void scatter(const FftArgs *args, const GroupCells *held, int part, int thread, const Cells *cells)
{
    const TileLine line = tile_line(args, held, part, thread);
    const int top = args->top_axis, apart = 1 << (args->bits[top] - FFT_STEP_BITS);
    int32_t valid[3], count[3];
    bool writes = line.present;
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        valid[axis] = line.within[axis] - ((1 << args->bits[axis]) - args->batch.tiling.step[axis]);
        count[axis] = args->batch.block.size[axis] - line.corner[axis];
        writes &= axis == top || (uint32_t)valid[axis] < (uint32_t)count[axis];
    }
    if (!writes)
        return;
    const int64_t first = block_index(&args->batch.block, line.corner[0] + valid[0], line.corner[1] + valid[1],
                                      line.corner[2] + valid[2]);
    const int64_t stride = top_stride(args, &args->batch.block) * apart;
    UNROLL
    for (int i = 0; i < CELLS; i++) {
        float value = part ? cells->at[i].im : cells->at[i].re;
        if ((uint32_t)(top_of(args, valid) + i * apart) < (uint32_t)top_of(args, count) &&
            (args->batch.content == FFT_VALUES || value > 0.5f))
            args->batch.output[first + i * stride] = args->batch.content == FFT_VALUES ? value : NAN;
    }
}

DEVICE Complex complex_of(float re, float im)
{
    Complex made = {re, im};
    return made;
}

DEVICE Complex complex_times(Complex a, Complex b)
{
    return complex_of(fmaf(a.re, b.re, -a.im * b.im), fmaf(a.re, b.im, a.im * b.re));
}

SPECIALIZED void butterfly(Complex *a, Complex *b, Complex twiddle, bool inverse)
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

/* Runs one step's four stages on a thread's cells. An outer pass may have only some of the middle step's. */
SPECIALIZED void run_step(const FftArgs *args, const GroupCells *held, int step, bool inverse, int thread, Cells *cells)
{
    const uint32_t number = first_number(held, step, thread);
    Complex roots[FFT_STEP_BITS];
    UNROLL
    for (int bit = 0; bit < FFT_STEP_BITS; bit++) {
        const FftStage *stage = &args->pass.stages[step][bit];
        roots[bit] = args->batch.roots[(number & stage->root_mask) >> stage->mask_shift << stage->root_shift];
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

PACKED_GROUP_KERNEL(fft_outer_forward, args, group, THREADS, 3, FftShared, shared)
{
    const GroupCells held = group_cells(args, group);
    Cells cells;
    FOR_EACH_THREAD (thread) {
        if (args->is_outermost)
            gather(args, &held, thread, &cells);
        else
            move_tile_cells(&held, HIGH_STEP, thread, false, &cells);
        run_step(args, &held, HIGH_STEP, false, thread, &cells);
        move_shared_cells(shared, HIGH_STEP, thread, true, &cells);
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        move_shared_cells(shared, MIDDLE_STEP, thread, false, &cells);
        run_step(args, &held, MIDDLE_STEP, false, thread, &cells);
        move_tile_cells(&held, MIDDLE_STEP, thread, true, &cells);
    }
}

SPECIALIZED void step_in_shared(const FftArgs *args, const GroupCells *held, bool inverse, FftShared *shared)
{
    const int group_threads = THREADS;
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        Cells cells;
        move_shared_cells(shared, MIDDLE_STEP, thread, false, &cells);
        run_step(args, held, MIDDLE_STEP, inverse, thread, &cells);
        move_shared_cells(shared, MIDDLE_STEP, thread, true, &cells);
    }
    GROUP_SYNC();
}

/* The kernel's spectrum is stored in the order in which the threads hold it, so that they read it contiguously. */
PACKED_GROUP_KERNEL(fft_inner, args, group, THREADS, 3, FftShared, shared)
{
    GroupCells held = group_cells(args, group);
    held.low = held.run_bits = 0; /* they are 0 already, but this lets the compiler fold them */
    Cells cells;
    FOR_EACH_THREAD (thread) {
        move_tile_cells(&held, HIGH_STEP, thread, false, &cells);
        run_step(args, &held, HIGH_STEP, false, thread, &cells);
        move_shared_cells(shared, HIGH_STEP, thread, true, &cells);
    }
    step_in_shared(args, &held, false, shared);
    FOR_EACH_THREAD (thread) {
        move_shared_cells(shared, LOW_STEP, thread, false, &cells);
        run_step(args, &held, LOW_STEP, false, thread, &cells);
        if (!args->batch.spectrum) {
            const float scale = 1.0f / (float)(1u << args->tile_bits);
            UNROLL
            for (int i = 0; i < CELLS; i++)
                cells.at[i] = complex_of(cells.at[i].re * scale, cells.at[i].im * scale);
            move_tile_cells(&held, HIGH_STEP, thread, true, &cells);
            continue;
        }
        UNROLL
        for (int i = 0; i < CELLS; i++)
            cells.at[i] = complex_times(cells.at[i], (args->batch.spectrum + held.base + thread)[i * THREADS]);
        run_step(args, &held, LOW_STEP, true, thread, &cells);
        move_shared_cells(shared, LOW_STEP, thread, true, &cells);
    }
    if (!args->batch.spectrum)
        return;
    step_in_shared(args, &held, true, shared);
    FOR_EACH_THREAD (thread) {
        move_shared_cells(shared, HIGH_STEP, thread, false, &cells);
        run_step(args, &held, HIGH_STEP, true, thread, &cells);
        move_tile_cells(&held, HIGH_STEP, thread, true, &cells);
    }
}

PACKED_GROUP_KERNEL(fft_outer_inverse, args, group, THREADS, 3, FftShared, shared)
{
    const GroupCells held = group_cells(args, group);
    Cells cells;
    FOR_EACH_THREAD (thread) {
        move_tile_cells(&held, MIDDLE_STEP, thread, false, &cells);
        run_step(args, &held, MIDDLE_STEP, true, thread, &cells);
        move_shared_cells(shared, MIDDLE_STEP, thread, true, &cells);
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        move_shared_cells(shared, HIGH_STEP, thread, false, &cells);
        run_step(args, &held, HIGH_STEP, true, thread, &cells);
        if (args->is_outermost) {
            scatter(args, &held, 0, thread, &cells);
            scatter(args, &held, 1, thread, &cells);
        } else {
            move_tile_cells(&held, HIGH_STEP, thread, true, &cells);
        }
    }
}

KERNEL(fft_roots, args, k)
{
    double angle = -2 * PI * (double)k / args->count;
    Complex root = {(float)cos(angle), (float)sin(angle)};
    args->roots[k] = root;
}
