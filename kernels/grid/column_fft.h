/* The CPU's convolution with large kernels: overlap-save as in fft.h, but with transforms along y and z alone, and taps
 * along x between the forward and the inverse. So every step works on whole rows, and nothing moves between the lanes
 * of a vector. A tile's sides along y and z are products of twos and threes. */
#pragma once

#include "kernels/grid/waves.h"

/* A tile's outputs along x come in whole strips. */
enum { COLUMN_FFT_STRIP = 32, COLUMN_FFT_MOST_SIDE = 256, COLUMN_FFT_MOST_KERNEL = 96 };

typedef struct {
    int32_t side[3];           /* the cells that a tile reads */
    int32_t step[3], tiles[3]; /* the outputs of one tile, and how many tiles there are */
    int32_t origin[3];         /* of the first tile, in the input */
} ColumnTiling;

/* Launched over a batch of pairs of tiles: for each, over its planes of one z, of one y, and of one z with outputs. */
typedef struct {
    ColumnTiling tiling;
    Complex roots[2][COLUMN_FFT_MOST_SIDE]; /* exp(-2πi k / n), for the sides along y and z */
    int64_t first_pair;
    Wave *pairs;
    const Wave *spectrum; /* the kernel's, a tile as wide as the kernel; NULL while that is being made */

    Volume input;
    FftContent content;
    uint32_t *has_gaps;
    Block block;
    float *output;
} ColumnFftArgs;
KERNEL_DECLARE(column_fft_forward, ColumnFftArgs);
KERNEL_DECLARE(column_fft_inner, ColumnFftArgs);
KERNEL_DECLARE(column_fft_inverse, ColumnFftArgs);

/* In waves. The pitches are odd, so that the rows of one butterfly fall in different sets of the cache. */
typedef struct {
    int64_t width, row, plane, pair;
} ColumnPitches;

PORTABLE ColumnPitches column_pitches(const ColumnTiling *tiling, int32_t width)
{
    const int64_t waves = divide_up(width, LANES), row = waves | 1, plane = row * tiling->side[1] | 1;
    return (ColumnPitches){waves, row, plane, plane * tiling->side[2]};
}

PORTABLE int64_t column_tile_count(const ColumnTiling *tiling)
{
    return (int64_t)tiling->tiles[0] * tiling->tiles[1] * tiling->tiles[2];
}

PORTABLE int32_t column_kernel_size(const ColumnTiling *tiling, int axis)
{
    return tiling->side[axis] - tiling->step[axis] + 1;
}
