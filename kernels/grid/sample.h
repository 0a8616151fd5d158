/* The arithmetic of one sample of a grid, on the device. */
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

DEVICE uint64_t double_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Of a coordinate plus SPLITTER, without converting between number types, which a GPU does slowly. Beyond the limit,
 * the cell is only some number out of that range. */
DEVICE int32_t split_cell(double sum)
{
    return (int32_t)((uint32_t)(double_bits(sum) >> 32) - (uint32_t)(double_bits(SPLITTER) >> 32));
}

DEVICE float split_fraction(double sum)
{
    return float_from_bits(float_bits(1) | (uint32_t)double_bits(sum) >> 9) - (float)(1 + SLACK);
}

DEVICE Split split_of(int32_t cell, float t)
{
    Split made = {cell, t, t > (float)SLACK};
    return made;
}

DEVICE Split split(double sum)
{
    return split_of(split_cell(sum), split_fraction(sum));
}

DEVICE float lerp_between(float from, float to, Split at)
{
    float blend = lerp_f(from, to, at.t);
    return at.between ? blend : from;
}

/* `cell` is the one below the site, and `x`, `y` and `z` are the elements from there to its neighbours. */
SPECIALIZED float linear_at(Dtype dtype, const void *cell, int64_t x, int64_t y, int64_t z, const Split at[3])
{
    float lines[4];
    UNROLL
    for (int i = 0; i < 4; i++) {
        int64_t first = i % 2 * y + i / 2 * z;
        lines[i] =
            lerp_between((float)dtype_load(dtype, cell, first), (float)dtype_load(dtype, cell, first + x), at[0]);
    }
    return lerp_between(lerp_between(lines[0], lines[1], at[1]), lerp_between(lines[2], lines[3], at[1]), at[2]);
}

/* Weighs four rows of four taps, `apart` from each other. */
SPECIALIZED Quad weigh_rows(const float *first, int64_t apart, const float weights[4], Split at)
{
    const float *last = first + (at.between ? 3 : 2) * apart;
    Quad sums;
    VECTORIZE
    for (int i = 0; i < 4; i++)
        sums.at[i] =
            fmaf(weights[3], last[i],
                 fmaf(weights[2], first[2 * apart + i], fmaf(weights[1], first[apart + i], weights[0] * first[i])));
    return sums;
}

/* Along x last, so that the CPU takes four taps at once. */
SPECIALIZED float cubic_at(const float *cell, int64_t row, int64_t plane, int rank, const Split at[3])
{
    float weights[3][4];
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        bspline_weights(at[axis].t, weights[axis]);
    Quad line;
    if (rank == 2) {
        line = weigh_rows(cell - 1 - row, row, weights[1], at[1]);
    } else {
        Quad planes[4];
        UNROLL
        for (int k = 0; k < 4; k++)
            planes[k] =
                weigh_rows(cell - 1 - row + (k == 3 && !at[2].between ? 1 : k - 1) * plane, row, weights[1], at[1]);
        VECTORIZE
        for (int i = 0; i < 4; i++)
            line.at[i] = fmaf(weights[2][3], planes[3].at[i],
                              fmaf(weights[2][2], planes[2].at[i],
                                   fmaf(weights[2][1], planes[1].at[i], weights[2][0] * planes[0].at[i])));
    }
    const float *x = weights[0], last = at[0].between ? x[3] * line.at[3] : 0;
    return fmaf(x[2], line.at[2], fmaf(x[1], line.at[1], fmaf(x[0], line.at[0], last)));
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
