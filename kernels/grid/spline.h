/* The coefficients of the cubic B-spline through a grid's values (Unser, Aldroubi and Eden 1993).
 *
 * The recursive prefilter, with its pole at √3 − 2, is applied as its impulse response, which float32 no longer sees
 * after SPLINE_RADIUS cells. That makes it one separable convolution, and the same in a window as in the whole.
 *
 * Gaps are cells that are not finite. The prefilter would spread them, so it is given each gap's nearest value instead,
 * and the gaps are put back in its coefficients. */
#pragma once

#include "kernels/grid/convolution.h"

enum { SPLINE_RADIUS = 10 };

/* The rows past its coefficients that a window of the input must hold: the filter's, and those that fill their gaps. */
enum { SPLINE_HALO = 2 * SPLINE_RADIUS };

/* Under the border `nearest`, the coefficients differ for so many cells past each edge. */
enum { SPLINE_MARGIN = 12 };

typedef struct {
    Convolution prefilter;
    int32_t margin[3];
} Spline;

/* Only the size and the border of `input` count. The border is not the constant. */
Status spline_plan(const Tuning *tuning, Arena *arena, const Volume *input, Spline *spline);

/* `input` is plain float. `block` may reach into the margin. The coefficient of a gap is NaN. */
Status spline_coefficients(Compute *compute, const Spline *spline, const Volume *input, Block block, float *output);

/* The most that it allocates, for an input that holds `held`. */
size_t spline_bytes(const Spline *spline, Block held, Block block);

/* From a cell to the nearest one that has a value. */
typedef struct __attribute__((aligned(4))) {
    int8_t along[3];
    bool found;
} GapOffset;

/* Over the held cells, once for each axis from x to z: the distance transform of Saito and Toriwaki (1994), cut off at
 * `reach`. */
typedef struct {
    Volume input; /* plain float */
    int axis, reach;
    const GapOffset *so_far; /* NULL along x */
    GapOffset *offsets;      /* written along x and y */
    float *filled;           /* written along z */
} FillGapsArgs;
KERNEL_DECLARE(fill_gaps, FillGapsArgs);

/* Over the cells of `block`. */
typedef struct {
    Volume input;
    Block block;
    float *output;
} RestoreGapsArgs;
KERNEL_DECLARE(restore_gaps, RestoreGapsArgs);
