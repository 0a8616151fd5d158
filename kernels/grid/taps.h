/* Direct convolution. A tap is a weight and the offset of the cell that it multiplies, and an output is the sum of its
 * taps in their order. Zero weights are left out, so a NaN reaches only the outputs that give it a weight. This serves
 * every kernel, and is what runs where no stencil or FFT is faster. */
#pragma once

#include "kernels/grid/tiling.h"

/* A GPU's tile is a stretch of one row. The CPU's has so many rows, in one plane or in several, in whole bands. */
enum { TAPS_GPU_WIDTH = 512, TAPS_CPU_WIDTH = 256, TAPS_CPU_ROWS = 64, TAPS_CPU_BAND = 4 };

typedef struct __attribute__((aligned(16))) {
    int32_t offset[3];
    float weight;
} Tap;

typedef struct {
    Tap *taps; /* on the host; none has a weight of 0 */
    int64_t count;
    int axis; /* of a line */
} TapList;

typedef struct {
    int32_t reach[3]; /* the largest offset along each axis */
    bool separable;
    TapList passes[3]; /* the whole kernel, or a line for each axis that needs one, from z to x */
    int pass_count;
} TapPasses;

/* Runs all the passes, on the terms of convolution_run. */
Status taps_run(Compute *compute, const TapPasses *taps, Volume input, Block block, float *output);

/* Launched over some of the tiling's tiles. It gathers no moments. */
typedef struct {
    Tiling tiling;
    int64_t first_tile;
    Volume input; /* plain float */
    float *output;
    const Tap *taps; /* sorted by z, y, x */
    int64_t tap_count;
    int32_t reach[3];
} TapsArgs;
KERNEL_DECLARE(apply_taps, TapsArgs);
