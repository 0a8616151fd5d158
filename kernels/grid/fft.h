/* The GPU's transform for overlap_save.h, in tiles whose sides are powers of two. The forward transform decimates in
 * frequency and the inverse in time (Gentleman and Sande 1966), so nothing is ever reordered.
 *
 * A cell's number in its tile is the bits of its z, y and x in a row, and each bit is one stage of radix 2:
 *
 *     number    [ outer pass ][ outer pass ][ inner pass: the lowest 12 bits ]
 *     place     [ high step ][ middle step ][ low step ]       the 12 bits that vary within one group
 *
 * A pass is one launch. Its group holds 4096 cells, of which each thread has the 16 that differ in one step's four
 * bits, and runs those stages in registers. Between steps the threads exchange cells through shared memory. An outer
 * pass takes up to eight bits, and fills the group with a run of the lowest bits, so that its reads are contiguous. The
 * inner pass also multiplies by the kernel's spectrum, and begins the way back. */
#pragma once

#include "kernels/grid/overlap_save.h"

enum { FFT_STEP_BITS = 4, FFT_THREAD_CELLS = 16, FFT_GROUP_STEPS = 3, FFT_GROUP_BITS = 12 };

/* A butterfly's twiddle factor is a root that its thread looks up, times one of `turns`, by its place in the thread. */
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

/* Launched over the groups of a batch. */
typedef struct {
    FftPass pass;
    FftBatch batch;
    int bits[3], tile_bits; /* of a tile's sides, and their sum */

    /* The outermost pass reads the input and writes the output. Its four highest bits lie on `top_axis`. */
    bool is_outermost;
    int top_axis;
} FftArgs;
KERNEL_DECLARE(fft_outer_forward, FftArgs);
KERNEL_DECLARE(fft_inner, FftArgs);
KERNEL_DECLARE(fft_outer_inverse, FftArgs);
