/* Convolution as scipy.ndimage defines it. Planning turns the kernel into one of these:
 *
 *     a product of three lines             a pass of taps for each line (taps.h)
 *     another, with many weights           overlap-save with an FFT (overlap_save.h)
 *     any other                            one pass of taps
 *
 * On a GPU, taps that fit in a stencil run as one (stencil.h). */
#pragma once

#include "kernels/grid/overlap_save.h"
#include "kernels/grid/stencil.h"

typedef struct {
    TapPasses taps;         /* with an FFT, it has only its reach */
    const Stencil *stencil; /* or NULL */

    const Fft *fft; /* or NULL. The rest is for this */
    const float *weights;
    int32_t size[3];
    size_t fft_bytes;
} Convolution;

/* Only the size and the border of `input` count here. `weights` must last as long as the convolution. The FFT is given
 * at most `room` on the device. */
Status convolution_of_kernel(const Tuning *tuning, Arena *arena, const float *weights, const int32_t size[3],
                             const Volume *input, size_t room, Convolution *convolution);

/* Each line has 2 radius + 1 weights, by offset from the output cell. */
typedef struct {
    const double *weights;
    int32_t radius;
} Line;
Status convolution_of_lines(const Tuning *tuning, Arena *arena, const Line lines[3], const Volume *input,
                            Convolution *convolution);

/* `input` is plain float, and holds all that `block` reaches. Only its outermost axis of more than one cell may be
 * held, or asked for, in part. A separable convolution may be asked for cells past the grid's edges. */
Status convolution_run(Compute *compute, const Convolution *convolution, const Volume *input, Block block,
                       FloatOutput *target);

/* The most that it allocates. */
size_t convolution_bytes(const Convolution *convolution, Block block);

/* A rough time on a large GPU. */
double convolution_cell_ns(const Convolution *convolution);
