/* Convolution by overlap-save. The input is cut into overlapping tiles whose sides are powers of two, and two tiles
 * travel as the real and imaginary parts of one transform. The forward transform decimates in frequency and the inverse
 * in time (Gentleman and Sande 1966), so nothing is ever reordered.
 *
 * Each bit of a cell's number in its tile is one stage of radix 2. A thread holds 16 cells, and runs the stages of four
 * bits in registers; its group then deals the cells out anew through shared memory. Outer passes take up to eight of
 * the high bits each. The inner pass takes the lowest twelve, multiplies by the kernel's spectrum and goes back. */
#pragma once

#include "kernels/grid/volume.h"

enum { FFT_STEP_BITS = 4, FFT_THREAD_CELLS = 16, FFT_GROUP_STEPS = 3, FFT_GROUP_BITS = 12 };

typedef struct __attribute__((aligned(8))) {
    float re, im;
} Complex;

/* A pair's twiddle is the root that its thread looks up, times the turn for its place among the thread's cells. */
typedef struct {
    bool runs;
    uint32_t root_mask; /* the bits of the number that are below this one, on the same axis */
    int mask_shift, root_shift;
    Complex turns[FFT_THREAD_CELLS / 2];
} FftStage;

/* A group holds every value of the bits from `low` to `high`, for a run of the lowest bits. */
typedef struct {
    int low, high;
    FftStage stages[FFT_GROUP_STEPS][FFT_STEP_BITS]; /* by bit of a cell's place in the group */
} FftPass;

/* What is transformed. A NaN would spoil its whole tile, so it is read as 0, and a second convolution, of the gaps with
 * the kernel's footprint, finds the outputs that it reaches. */
typedef enum { FFT_VALUES, FFT_GAPS, FFT_FOOTPRINT } FftContent;

DEVICE void fft_take_content(const FftContent *content, float *value)
{
    bool is_gap = !isfinite(*value);
    *value = *content == FFT_GAPS ? is_gap : *content == FFT_FOOTPRINT ? *value != 0 : is_gap ? 0 : *value;
}

typedef struct {
    int bits[3];               /* of a tile's sides */
    int32_t step[3], tiles[3]; /* the outputs of one tile, and how many tiles there are */
    int32_t origin[3];         /* of the first tile, in the input */
} FftTiling;

/* Launched over the groups of a batch of pairs of tiles. */
typedef struct {
    FftPass pass;
    FftTiling tiling;
    int64_t first_pair;
    Complex *pairs;
    const Complex *roots;    /* exp(-2πi k / n), for the longest side n */
    const Complex *spectrum; /* the kernel's; NULL while that is being made */

    /* The outermost pass reads the input and writes the output. Its four highest bits lie on `top_axis`. */
    bool is_outermost;
    int top_axis;
    Volume input;
    FftContent content;
    uint32_t *has_gaps;
    Block block;
    float *output;
} FftArgs;
KERNEL_DECLARE(fft_outer_forward, FftArgs);
KERNEL_DECLARE(fft_inner, FftArgs);
KERNEL_DECLARE(fft_outer_inverse, FftArgs);

typedef struct {
    Complex *roots;
    int bits;
} FftRootsArgs;
KERNEL_DECLARE(fft_roots, FftRootsArgs);

PORTABLE int fft_tile_bits(const FftTiling *tiling)
{
    return tiling->bits[0] + tiling->bits[1] + tiling->bits[2];
}

PORTABLE int64_t fft_tile_count(const FftTiling *tiling)
{
    return (int64_t)tiling->tiles[0] * tiling->tiles[1] * tiling->tiles[2];
}
