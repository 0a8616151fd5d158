#include "kernels/grid/fft.h"

#include "kernels/grid/lanes.h"

/* The step of a group's cells that a thread holds: the cells whose places differ only in that step's bits. */
enum { LOW_STEP, MIDDLE_STEP, HIGH_STEP };

enum { THREADS = 256, VECTORS = THREADS / (int)LANES, CELLS = FFT_THREAD_CELLS, GROUP_CELLS = 1 << FFT_GROUP_BITS };

/* LANES neighbouring cells. Tiles and spectra are stored as these. */
typedef struct __attribute__((aligned(8))) {
    Lanes re, im;
} Wave;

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

SPECIALIZED Wave wave_of(Lanes re, Lanes im)
{
    Wave made = {re, im};
    return made;
}

SPECIALIZED Wave wave_of_one(Complex value)
{
    return wave_of(lanes_of(value.re), lanes_of(value.im));
}

SPECIALIZED Wave wave_times(Wave a, Wave b)
{
    return wave_of(lanes_fma(a.re, b.re, -a.im * b.im), lanes_fma(a.re, b.im, a.im * b.re));
}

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
        *(stores ? cell : &cells->at[i]) = *(stores ? &cells->at[i] : cell);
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
            *(stores ? cell : mine) = *(stores ? mine : cell);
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

SPECIALIZED void gather(const FftArgs *args, const Holding *holding, int thread, int lane, Cells *cells)
{
    float values[2][CELLS], poison = 0;
    UNROLL
    for (int part = 0; part < 2; part++)
        gather_line(args, tile_line(args, holding, part, thread + lane), values[part]);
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
    for (int i = 0; i < CELLS; i++) {
        LANE(cells->at[i].re, lane) = values[0][i];
        LANE(cells->at[i].im, lane) = values[1][i];
    }
}

/* The first cells of a tile have wrapped around, and are no outputs. */
SPECIALIZED void scatter(const FftArgs *args, const Holding *holding, int part, int thread, int lane,
                         const Cells *cells)
{
    const TileLine line = tile_line(args, holding, part, thread + lane);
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
        float value = part ? LANE(cells->at[i].im, lane) : LANE(cells->at[i].re, lane);
        if ((uint32_t)(top_of(args, valid) + i * apart) < (uint32_t)top_of(args, count) &&
            (args->content == FFT_VALUES || value > 0.5f))
            args->output[first + i * stride] = args->content == FFT_VALUES ? value : NAN;
    }
}

PACKED_GROUP_KERNEL(fft_outer_forward, args, group, VECTORS, 3, FftShared, shared)
{
    const Holding holding = holding_of(args, group);
    Cells cells;
    FOR_EACH_VECTOR (thread) {
        if (args->is_outermost)
            for (int lane = 0; lane < LANES; lane++)
                gather(args, &holding, thread, lane, &cells);
        else
            move_tile_cells(&holding, HIGH_STEP, thread, false, &cells);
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
