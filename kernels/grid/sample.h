/* One sample of a grid, on the device. */
#pragma once

#include "kernels/grid/sampler.h"
#include "kernels/math/interpolate.h"

/* In cells: so near counts as on a centre, and as inside the grid. */
#define SLACK 1e-6

/* Adding this to a double of less than SAMPLER_INNER_LIMIT leaves its floor and its fraction in the two halves. */
#define SPLITTER (0x1.8p20 + SLACK)

/* Where a site is along one axis. On a centre, the last tap has no weight, and a NaN there must not spoil the sample.
 */
typedef struct {
    int32_t cell;
    float t;
    bool between;
} Split;

/* Of a coordinate plus SPLITTER, without converting between number types, which a GPU does slowly. Beyond the limit,
 * the cell is only some number out of that range. */
DEVICE Split split(double sum)
{
    const double splitter = SPLITTER;
    uint64_t bits, zero;
    memcpy(&bits, &sum, sizeof bits);
    memcpy(&zero, &splitter, sizeof zero);
    float t = float_from_bits(float_bits(1) | (uint32_t)bits >> 9) - (float)(1 + SLACK);
    Split made = {(int32_t)((uint32_t)(bits >> 32) - (uint32_t)(zero >> 32)), t, t > (float)SLACK};
    return made;
}

/* `cell` is the one below the site, and `x`, `y` and `z` are the elements from there to its neighbours. */
SPECIALIZED float linear_at(Dtype dtype, const void *cell, int64_t x, int64_t y, int64_t z, const Split at[3])
{
    const int64_t right = at[0].between ? x : 0, down = at[1].between ? y : 0, back = at[2].between ? z : 0;
    float lines[4];
    UNROLL
    for (int i = 0; i < 4; i++) {
        int64_t first = i % 2 * down + i / 2 * back;
        lines[i] =
            lerp_f((float)dtype_load(dtype, cell, first), (float)dtype_load(dtype, cell, first + right), at[0].t);
    }
    return lerp_f(lerp_f(lines[0], lines[1], at[1].t), lerp_f(lines[2], lines[3], at[1].t), at[2].t);
}

SPECIALIZED float cubic_in_plane(const float *cell, int64_t row, const Split at[3], const float x[4], const float y[4])
{
    float sum = 0;
    UNROLL
    for (int j = 0; j < 4; j++) {
        const float *line = cell + (j == 3 && !at[1].between ? row : (j - 1) * row);
        float last = at[0].between ? x[3] * line[2] : 0;
        sum = fmaf(y[j], fmaf(x[2], line[1], fmaf(x[1], line[0], fmaf(x[0], line[-1], last))), sum);
    }
    return sum;
}

SPECIALIZED float cubic_at(const float *cell, int64_t row, int64_t plane, int rank, const Split at[3])
{
    float x[4], y[4], z[4], sum = 0;
    bspline_weights(at[0].t, x);
    bspline_weights(at[1].t, y);
    if (rank == 2)
        return cubic_in_plane(cell, row, at, x, y);
    bspline_weights(at[2].t, z);
    UNROLL
    for (int k = 0; k < 4; k++)
        sum =
            fmaf(z[k], cubic_in_plane(cell + (k == 3 && !at[2].between ? plane : (k - 1) * plane), row, at, x, y), sum);
    return sum;
}

/* The source's coordinates of a column of the result's cells at z = 0, and then at any z. */
DEVICE void column_foot(const Affine *to_source, double x, double y, double foot[3])
{
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        foot[axis] = fma(to_source->m[axis][1], y, fma(to_source->m[axis][0], x, to_source->m[axis][3]));
}

DEVICE void column_point(const Affine *to_source, const double foot[3], double z, double at[3])
{
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        at[axis] = fma(to_source->m[axis][2], z, foot[axis]);
}
