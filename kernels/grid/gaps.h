/* Gaps are cells that are not finite. The spline's prefilter would spread them, so it is given each gap's nearest value
 * instead, and the gaps are put back in its coefficients. */
#pragma once

#include "kernels/grid/volume.h"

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
