/* Small convolutions in one read and one write. A group marches its tile along z: each plane passes through shared
 * memory once, and is added to the sums, in registers, of all the outputs that it reaches.
 *
 * Every weight is multiplied, so a NaN spreads through the zeros that pad a kernel to one of these sizes. */
#pragma once

#include "kernels/grid/march.h"

enum {
    DENSE_MOST_RADIUS = 3,
    DENSE_MOST_WIDTH = 2 * DENSE_MOST_RADIUS + 1,
    DENSE_TILE_WIDTH = 128,
    SEPARABLE_MOST_RADIUS = 12,
    SEPARABLE_TILE = 32,
};

/* The rows of one thread. Two share the lines that they read, but the largest kernel would outgrow the code cache. */
#define DENSE_ROWS(radius) ((radius) < 3 ? 2 : 1)
#define DENSE_GROUPS_AT_ONCE(radius) ((radius) == 2 ? 3 : 4)
#define DENSE_TILE_HEIGHT(radius) (8 * DENSE_ROWS(radius))

typedef struct {
    March march;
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
