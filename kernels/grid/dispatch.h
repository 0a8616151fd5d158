/* The one place that chooses between a GPU's grid kernels and the CPU's. A GPU's work in groups of threads that share
 * memory. The CPU's work along rows in vector registers, and leave the summary's moments to a second pass. */
#pragma once

#include "kernels/grid/bricks.h"
#include "kernels/grid/derivatives.h"
#include "kernels/grid/move.h"
#include "kernels/grid/overlap_save.h"
#include "kernels/grid/stencil.h"

typedef struct {
    Status (*taps)(Compute *compute, const TapPasses *taps, Volume input, Block block, float *output);
    const Stencil *(*stencil_for)(const TapPasses *taps); /* or NULL */
    const Fft *ffts[3];                                   /* the faster first; ends with NULL */

    /* Each `args` comes with the block of its tiling. */
    Status (*derivatives)(Compute *compute, DerivativesArgs args, FloatOutput *target);
    Status (*move)(Compute *compute, MoveArgs args, FloatOutput *target);
    Status (*resample)(Compute *compute, ResampleGridArgs args, FloatOutput *target);
    bool has_bricks;
} GridKernels;

const GridKernels *grid_kernels(const Tuning *tuning);
