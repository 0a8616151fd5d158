/* The pixels whose parallel rays may hit a triangle, row by row. */
#pragma once

#include "kernels/math/quick.h"
#include "kernels/rays/cast.h"

/* Where a line crosses each row: x = at_first + y × slope. */
typedef struct {
    float at_first, slope;
} RowBound;

/* Rows and columns count from `first`, which is in the chunk. Each edge bounds the rows on one side, or on neither. */
typedef struct {
    int32_t first[2], count[2];
    RowBound left[3], right[3];
} Footprint;

/* The edges are moved outward by `slack`. A triangle that is no wider than that keeps its whole box. */
DEVICE void bound_rows(Footprint *footprint, const float x[3], const float y[3], float slack)
{
    float area = (x[1] - x[0]) * (y[2] - y[0]) - (y[1] - y[0]) * (x[2] - x[0]), perimeter = 0;
    UNROLL
    for (int k = 0; k < 3; k++)
        perimeter += fabsf(x[(k + 1) % 3] - x[k]) + fabsf(y[(k + 1) % 3] - y[k]);
    bool has_inside = fabsf(area) > slack * perimeter;
    UNROLL
    for (int k = 0; k < 3; k++) {
        float run = x[(k + 1) % 3] - x[k], rise = y[(k + 1) % 3] - y[k];
        rise = copysignf(max_f(fabsf(rise), 0x1p-24f * fabsf(run)), rise);
        float slope = run * quick_inverse(rise), at_first = fmaf(-y[k], slope, x[k]);
        float moved = fmaf(slack, fabsf(slope), slack);
        bool is_right = (rise > 0) == (area > 0);
        RowBound left = {at_first - moved, slope}, right = {at_first + moved, slope};
        RowBound no_left = {-INFINITY, 0}, no_right = {INFINITY, 0};
        footprint->left[k] = has_inside && !is_right ? left : no_left;
        footprint->right[k] = has_inside && is_right ? right : no_right;
    }
}

DEVICE Footprint footprint_of(const MapArgs *args, const RayTriangle *triangle)
{
    DVec3 corners[3];
    UNROLL
    for (int k = 0; k < 3; k++)
        corners[k] = affine_point(&args->to_pixels, dvec3_from(triangle_corner(triangle, k)));
    DBox bounds = dbox_with(dbox_with(dbox_with(dbox_empty(), corners[0]), corners[1]), corners[2]);
    Footprint footprint;
    float placed[2][3], farthest = 1;
    UNROLL
    for (int axis = 0; axis < 2; axis++) {
        double start = args->chunk.start[axis], size = args->chunk.size[axis];
        double first = fmin(fmax(ceil(dvec3_at(bounds.low, axis) - args->pixel_slack) - start, 0.0), size);
        double end = fmin(fmax(floor(dvec3_at(bounds.high, axis) + args->pixel_slack) + 1 - start, first), size);
        footprint.first[axis] = (int32_t)first;
        footprint.count[axis] = (int32_t)(end - first);
        UNROLL
        for (int k = 0; k < 3; k++) {
            placed[axis][k] = (float)(dvec3_at(corners[k], axis) - (start + first));
            farthest = max_f(fabsf(placed[axis][k]), farthest);
        }
    }
    bound_rows(&footprint, placed[0], placed[1], fmaf(0x1p-18f, farthest, (float)args->pixel_slack));
    return footprint;
}

DEVICE int64_t footprint_box_pixels(const Footprint *footprint)
{
    return (int64_t)footprint->count[0] * footprint->count[1];
}

/* Its first and last column, which are the wrong way round if it has none. */
DEVICE void footprint_row(const Footprint *footprint, int32_t row, int32_t *first, int32_t *last)
{
    float width = (float)footprint->count[0], left = 0, right = width - 1;
    UNROLL
    for (int k = 0; k < 3; k++) {
        left = max_f(fmaf((float)row, footprint->left[k].slope, footprint->left[k].at_first), left);
        right = min_f(fmaf((float)row, footprint->right[k].slope, footprint->right[k].at_first), right);
    }
    *first = (int32_t)ceilf(min_f(left, width));
    *last = (int32_t)floorf(max_f(right, -1));
}
