/* Convolution as scipy.ndimage defines it, by whichever way is fastest for the kernel. */
#pragma once

#include "kernels/grid/march_launch.h"
#include "kernels/grid/taps.h"

typedef struct {
    Tap *taps; /* on the host; none has a weight of 0 */
    int64_t count;
    int axis; /* of a line */
} TapList;

typedef struct {
    int32_t reach[3];
    bool separable;
    TapList passes[3]; /* the whole kernel, or a line for each axis that needs one, from z to x */
    int pass_count;
    bool use_stencils; /* where the kernel fits one. They are made for a GPU */

    const float *weights; /* with `size` and `fft_room`, for the FFT, which has no passes */
    int32_t size[3];
    size_t fft_room;
    bool by_columns; /* the CPU's own FFT */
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
