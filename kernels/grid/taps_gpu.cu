#include "kernels/grid/taps.h"

enum { THREADS = 128 };

/* Whether the cells within `reach` lie in the grid, and side by side in memory. */
DEVICE bool is_clear_of_borders(const Volume *input, int axis, int32_t cell, int32_t reach)
{
    int32_t slot = volume_slot(input, axis, cell);
    return cell >= reach && cell < input->size[axis] - reach && slot >= reach && slot < input->held.size[axis] - reach;
}

DEVICE float sum_taps(const TapsArgs *args, int32_t x, int32_t y, int32_t z)
{
    const Volume *input = &args->input;
    float sum = 0;
    if (is_clear_of_borders(input, 0, x, args->reach[0]) && is_clear_of_borders(input, 1, y, args->reach[1]) &&
        is_clear_of_borders(input, 2, z, args->reach[2])) {
        const float *centre = (const float *)input->data + volume_index(input, x, y, z);
#pragma unroll 4
        for (int64_t i = 0; i < args->tap_count; i++) {
            Tap tap = args->taps[i];
            sum = fmaf(tap.weight, centre[block_index(&input->held, tap.offset[0], tap.offset[1], tap.offset[2])], sum);
        }
        return sum;
    }
    for (int64_t i = 0; i < args->tap_count; i++) {
        Tap tap = args->taps[i];
        sum = fmaf(tap.weight, volume_float(input, x + tap.offset[0], y + tap.offset[1], z + tap.offset[2]), sum);
    }
    return sum;
}

GROUP_KERNEL(apply_taps, args, group, THREADS, char, unused)
{
    const Block *block = &args->tiling.block, tile = tile_at(&args->tiling, args->first_tile + group);
    const int32_t y = tile.first[1], z = tile.first[2];
    for (int32_t x = tile.first[0] + threadIdx.x; x < tile.first[0] + tile.size[0]; x += THREADS)
        args->output[block_index(block, x, y, z)] =
            sum_taps(args, block->first[0] + x, block->first[1] + y, block->first[2] + z);
}
