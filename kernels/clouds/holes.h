/* Fills a raster's holes.
 *
 * Each empty cell lies in a gap of its row, of its column and of its two diagonals. It takes the mean of the linear
 * interpolations across those four gaps, in which a gap whose ends are near counts most. So a plane is filled exactly,
 * and no value leaves the range of the hole's rim. A gap with one end only counts where no gap has two. A few
 * rounds of averaging then take out the streaks that the lines leave.
 *
 * A hole is too wide wherever a square of `side` empty cells fits into it, which an erosion and a dilation find. */
#pragma once

#include "common/status.h"
#include "kernels/math/scalar.h"

enum { HOLE_WIDE = 1, HOLE_FILLED };

typedef struct {
    void *values;
    Dtype dtype;
    int64_t columns, rows;
    int64_t side; /* 0 fills every hole */

    uint8_t *marks; /* HOLE_WIDE, HOLE_FILLED or 0 */
    double *sums, *weights;
    int step_x, step_y; /* along the lines of one launch */
    int parity;         /* of the cells that one launch averages, as on a chessboard */
} HolesArgs;

/* Needs the first five members. */
Status fill_holes(Compute *compute, HolesArgs args);
enum { FILL_CELL_BYTES = 1 + 2 * sizeof(double) }; /* what that allocates */

KERNEL_DECLARE(erode_rows, HolesArgs);
KERNEL_DECLARE(open_columns, HolesArgs);
KERNEL_DECLARE(dilate_rows, HolesArgs);
KERNEL_DECLARE(span_gaps, HolesArgs); /* over lines */
KERNEL_DECLARE(settle_holes, HolesArgs);
KERNEL_DECLARE(smooth_holes, HolesArgs);
