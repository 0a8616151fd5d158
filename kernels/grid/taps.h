/* Convolution with any list of taps, added up in their order. It is the CPU's way for all but large kernels, and a
 * GPU's wherever a stencil will not do. */
#pragma once

#include "kernels/grid/volume.h"

enum { TAPS_SEGMENT = 512 };

typedef struct __attribute__((aligned(16))) {
    int32_t offset[3];
    float weight;
} Tap;

/* Launched over segments: stretches of up to TAPS_SEGMENT cells along x. */
typedef struct {
    Volume input; /* plain float */
    Block block;
    float *output;
    const Tap *taps; /* sorted by z, y, x */
    int64_t tap_count;
    int32_t reach[3];
    int64_t first_segment;
} TapsArgs;
KERNEL_DECLARE(apply_taps, TapsArgs);

PORTABLE int64_t taps_segment_count(Block block)
{
    return divide_up(block.size[0], TAPS_SEGMENT) * block.size[1] * block.size[2];
}

/* Finds a segment's first cell, and returns where its outputs go. */
PORTABLE float *taps_segment(const TapsArgs *args, int64_t segment, int32_t cell[3], int *length)
{
    const Block *block = &args->block;
    int64_t in_row = divide_up(block->size[0], TAPS_SEGMENT), row = (args->first_segment + segment) / in_row;
    int32_t x = (int32_t)(args->first_segment + segment - row * in_row) * TAPS_SEGMENT;
    *length = min_i(TAPS_SEGMENT, block->size[0] - x);
    cell[0] = block->first[0] + x;
    cell[1] = block->first[1] + (int32_t)(row % block->size[1]);
    cell[2] = block->first[2] + (int32_t)(row / block->size[1]);
    return args->output + row * block->size[0] + x;
}
