/* Points into cells, by integer atomics, so that their order does not matter. A first pass finds each cell's lowest and
 * highest z. For a mean, a second pass adds up the heights in fixed point between those two. */
#pragma once

#include "kernels/math/vec3.h"

typedef struct {
    double width, height;
    double slack; /* in cells: a point that rounding has left this close to an edge is on it */
} RasterCells;

/* The west edge of the cell that holds x, and the north edge of the one that holds y, in cells. */
PORTABLE double west_edge(RasterCells cells, double x)
{
    return floor(x / cells.width + cells.slack);
}

PORTABLE double north_edge(RasterCells cells, double y)
{
    return ceil(y / cells.height - cells.slack);
}

/* Some rows of a north-up raster, and some of the points. The cells' arrays start as zeros. */
typedef struct {
    Positions points;
    const void *classification; /* NULL to take every point */
    Dtype class_dtype;
    const int32_t *classes;
    int class_count;
    bool leaves_classes_out; /* instead of taking only them */

    RasterCells cells;
    double west, north; /* the edges, in cells */
    int64_t columns, first_row, rows;

    uint64_t *highest, *lowest; /* z and -z as ordered numbers; NULL where not needed */
    uint64_t *sums, *counts;    /* for a mean: heights above the cell's lowest, in fixed point */
    double sum_unit;            /* what the cell's highest point adds */
    void *values;               /* of the points' type */
} RasterBand;

KERNEL_DECLARE(raster_extremes, RasterBand); /* over points */
KERNEL_DECLARE(raster_sums, RasterBand);     /* over points, once all the extremes are in */
KERNEL_DECLARE(raster_values, RasterBand);   /* over cells */

/* Over cells. The arrays are of one type. */
typedef struct {
    Dtype dtype;
    void *canopy; /* at first the highest point of the trees */
    const void *ground;
    const void *any; /* NaN where a cell has no point at all, which then stays NaN; or NULL */
} CanopyArgs;
KERNEL_DECLARE(canopy_heights, CanopyArgs);
KERNEL_DECLARE(clear_canopy_holes, CanopyArgs);
