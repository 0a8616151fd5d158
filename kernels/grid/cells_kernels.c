#include "kernels/grid/cells.h"

KERNEL(cells_to_floats, args, index)
{
    const Volume *input = &args->input;
    int64_t held = index;
    if (block_cells(args->block) != block_cells(input->held)) {
        int32_t cell[3];
        block_cell(&args->block, index, cell);
        held = volume_index(input, cell[0], cell[1], cell[2]);
    }
    args->output[index] = (float)dtype_load(input->dtype, input->data, held * input->channels);
}

KERNEL(negate_cells, args, index)
{
    int bytes = dtype_size(args->dtype), channels = args->channels_with_alpha;
    bool is_alpha = channels && (index & (channels - 1)) == channels - 1;
    uint64_t bits = bits_load(bytes, args->from, index);
    bits_store(bytes, args->to, index, is_alpha ? bits : args->dtype == DTYPE_BOOL ? !bits : ~bits);
}

/* One step of SplitMix64 (Steele, Lea and Flood 2014). */
DEVICE uint64_t scramble(uint64_t state)
{
    state += 0x9e3779b97f4a7c15u;
    state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9u;
    state = (state ^ state >> 27) * 0x94d049bb133111ebu;
    return state ^ state >> 31;
}

DEVICE double random_value(const FillArgs *args, const int32_t cell[3], int64_t channel)
{
    uint64_t bits = scramble(scramble(args->seed) ^ ((uint64_t)channel << 32 | (uint32_t)cell[2]));
    bits = scramble(bits ^ ((uint64_t)cell[1] << 32 | (uint32_t)cell[0]));
    double share = (double)(bits >> 11) * 0x1p-53, span = args->most - args->least;
    if (!dtype_is_float(args->dtype))
        return fmin(args->least + floor(share * (span + 1)), args->most);
    double value = fma(share, span, args->least);
    bool rounds_to_most = (args->dtype == DTYPE_F32 ? round_to_float(value) : value) >= args->most;
    return rounds_to_most ? args->least : value;
}

KERNEL(fill_cells, args, index)
{
    double value = args->least;
    if (args->random || args->row_values) {
        int32_t cell[3];
        block_cell(&args->block, index / args->channels, cell);
        int32_t row = args->row_axis == 2 ? cell[2] - args->block.first[2] : cell[1] - args->block.first[1];
        value = args->random ? random_value(args, cell, index % args->channels) : args->row_values[row];
    }
    dtype_store(args->dtype, args->output, index, value);
}
