/* Convolution with any list of taps, added up in their order. It is the CPU's way for all but large kernels, and a
 * GPU's wherever a stencil will not do. */
#pragma once

#include "kernels/grid/march.h"

/* A GPU's tile is a stretch of one row. The CPU's has so many rows, in one plane or in several, in whole bands. */
enum { TAPS_GPU_WIDTH = 512, TAPS_CPU_WIDTH = 256, TAPS_CPU_ROWS = 64, TAPS_CPU_BAND = 4 };

typedef struct __attribute__((aligned(16))) {
    int32_t offset[3];
    float weight;
} Tap;

/* Launched over some of the march's tiles. It gathers no figures. */
typedef struct {
    March march;
    int64_t first_tile;
    Volume input; /* plain float */
    float *output;
    const Tap *taps; /* sorted by z, y, x */
    int64_t tap_count;
    int32_t reach[3];
} TapsArgs;
KERNEL_DECLARE(apply_taps, TapsArgs);

/* The CPU's own for a line along y or z that has no gaps and at least a band of taps. The block has the input's
 * whole rows, of at least a strip. */
enum { LINE_STRIP = 16, LINE_MOST_TAPS = 1024 };
KERNEL_DECLARE(apply_line, TapsArgs);
