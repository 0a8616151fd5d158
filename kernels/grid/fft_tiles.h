/* Between the grid and the tiles, in the outermost pass. */
#pragma once

#include "kernels/grid/fft_cells.h"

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
        for (int i = 0; i < CELLS; i++)
            fft_take_content(&args->content, &values[part][i]);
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

#ifdef __CUDACC__
#define gather_rows(args, holding, thread, cells) false
#define scatter_rows(args, holding, thread, cells) false
#else
/* Whether a vector's lanes are neighbours in a row, so that one line stands for them all. */
DEVICE bool moves_by_rows(const FftArgs *args)
{
    return args->content == FFT_VALUES && args->top_axis > 0 && 1 << args->tiling.bits[0] >= LANES;
}

SPECIALIZED void gather_row_line(const FftArgs *args, TileLine line, Lanes values[CELLS])
{
    const Volume *input = &args->input;
    const int top = args->top_axis, apart = 1 << (args->tiling.bits[top] - FFT_STEP_BITS);
    int32_t cell[3], columns[LANES], slot[3] = {0};
    for (int axis = 0; axis < 3; axis++)
        cell[axis] = args->tiling.origin[axis] + line.corner[axis] + line.within[axis];
    bool is_run = true;
    for (int lane = 0; lane < LANES; lane++) {
        columns[lane] = volume_slot(input, 0, cell[0] + lane);
        is_run &= columns[lane] >= 0 && columns[lane] == columns[0] + lane;
    }
    slot[3 - top] = line.present ? volume_slot(input, 3 - top, cell[3 - top]) : -1;
    for (int i = 0; i < CELLS; i++) {
        slot[top] = volume_slot(input, top, cell[top] + i * apart);
        values[i] = lanes_of(input->border_value);
        if ((slot[1] | slot[2]) < 0)
            continue;
        const float *row = (const float *)input->data + block_index(&input->held, 0, slot[1], slot[2]);
        __builtin_prefetch(row + columns[0] + input->held.size[0]); /* for the next group */
        if (is_run)
            values[i] = *(const LooseLanes *)(row + columns[0]);
        for (int lane = 0; !is_run && lane < LANES; lane++)
            values[i][lane] = columns[lane] < 0 ? input->border_value : row[columns[lane]];
    }
}

/* `gather` for a whole vector. False if it must be done lane by lane, as with a gap. */
SPECIALIZED bool gather_rows(const FftArgs *args, const Holding *holding, int thread, Cells *cells)
{
    if (!moves_by_rows(args))
        return false;
    Lanes values[2][CELLS], poison = lanes_of(0);
    for (int part = 0; part < 2; part++)
        gather_row_line(args, tile_line(args, holding, part, thread), values[part]);
    for (int i = 0; i < CELLS; i++) {
        cells->at[i] = (Wave){values[0][i], values[1][i]};
        poison += values[0][i] * 0 + values[1][i] * 0;
    }
    bool is_finite = true;
    for (int lane = 0; lane < LANES; lane++)
        is_finite &= poison[lane] == 0;
    return is_finite;
}

SPECIALIZED void scatter_row_line(const FftArgs *args, TileLine line, int part, const Cells *cells)
{
    const int top = args->top_axis, apart = 1 << (args->tiling.bits[top] - FFT_STEP_BITS);
    int32_t valid[3], count[3];
    for (int axis = 0; axis < 3; axis++) {
        valid[axis] = line.within[axis] - ((1 << args->tiling.bits[axis]) - args->tiling.step[axis]);
        count[axis] = args->block.size[axis] - line.corner[axis];
    }
    const int from = max_i(-valid[0], 0), to = min_i(count[0] - valid[0], LANES);
    if (!line.present || from >= to || (uint32_t)valid[3 - top] >= (uint32_t)count[3 - top])
        return;
    for (int i = 0; i < CELLS; i++, valid[top] += apart) {
        if ((uint32_t)valid[top] >= (uint32_t)count[top])
            continue;
        const float *values = (const float *)(part ? &cells->at[i].im : &cells->at[i].re);
        float *run = args->output + block_index(&args->block, line.corner[0] + valid[0] + from,
                                                line.corner[1] + valid[1], line.corner[2] + valid[2]);
        if (to - from == LANES)
            *(LooseLanes *)run = *(const Lanes *)values;
        else
            memcpy(run, values + from, (size_t)(to - from) * sizeof *run);
    }
}

/* `scatter` for a whole vector, or false. */
SPECIALIZED bool scatter_rows(const FftArgs *args, const Holding *holding, int thread, const Cells *cells)
{
    for (int part = 0; part < 2 && moves_by_rows(args); part++)
        scatter_row_line(args, tile_line(args, holding, part, thread), part, cells);
    return moves_by_rows(args);
}
#endif
