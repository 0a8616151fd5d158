/* A GPU's small convolutions, in one read and one write of the volume. A group sweeps its tile along z. Each plane of
 * the input enters shared memory once, and is added to the sums, in registers, of all the outputs that it reaches:
 *
 *     input planes    z-2   z-1    z    <- read now
 *     outputs               z-1    z    z+1      for a radius of 1; z-1 is now complete, and is written
 *
 * A dense stencil has every weight of a cube. A separable one filters the plane along x, then y, then adds it along z.
 * Each is compiled for a few radii, and a smaller kernel is padded with zeros. */
#pragma once

#include "kernels/grid/taps.h"

enum {
    DENSE_MOST_RADIUS = 3,
    DENSE_MOST_WIDTH = 2 * DENSE_MOST_RADIUS + 1,
    DENSE_TILE_WIDTH = 128,
    SEPARABLE_MOST_RADIUS = 12,
    SEPARABLE_TILE = 32,
};

/* The rows of outputs that one thread has. Two rows share their reads, but at radius 3 would outgrow the code cache. */
#define DENSE_ROWS(radius) ((radius) < 3 ? 2 : 1)
#define DENSE_GROUPS_AT_ONCE(radius) ((radius) == 2 ? 3 : 4)
#define DENSE_TILE_HEIGHT(radius) (8 * DENSE_ROWS(radius))

typedef struct {
    Tiling tiling;
    Volume input; /* plain float, with planes of fewer than 2³¹ cells */
    float *output;
    bool flat; /* it does not reach along z */
    union {    /* by offset from the output cell, plus the kernel's radius */
        float dense[DENSE_MOST_WIDTH][DENSE_MOST_WIDTH][DENSE_MOST_WIDTH]; /* z, y, x; only z = 0 if flat */
        float lines[3][2 * SEPARABLE_MOST_RADIUS + 1];
    };
} StencilArgs;

/* X(radius) */
#define EACH_DENSE_RADIUS(X) X(1) X(2) X(3)
#define EACH_SEPARABLE_RADIUS(X) X(2) X(4) X(6) X(8) X(10) X(12)

#define DECLARE_DENSE(radius)                    \
    KERNEL_DECLARE(dense_##radius, StencilArgs); \
    KERNEL_DECLARE(dense_flat_##radius, StencilArgs);
#define DECLARE_SEPARABLE(radius) KERNEL_DECLARE(separable_##radius, StencilArgs);
EACH_DENSE_RADIUS(DECLARE_DENSE)
EACH_SEPARABLE_RADIUS(DECLARE_SEPARABLE)

typedef struct Stencil Stencil;

/* The smallest that holds these taps, or NULL. The CPU has none. */
const Stencil *stencil_for(const Tuning *tuning, const TapPasses *taps);

/* On the terms of convolution_run. The padding's zeros would spread a NaN too far, so a padded stencil gives up if it
 * meets one. It then leaves `*done` false, as it does for planes of 2³¹ cells or more. */
Status stencil_run(Compute *compute, const Stencil *stencil, const TapPasses *taps, const Volume *input, Block block,
                   FloatOutput *target, bool *done);
