/* Work on each cell by itself: moving, converting, negating and filling. */
#pragma once

#include "kernels/grid/move.h"

/* Cells on the device: the first of them, and how many cells apart they are along x, y and z. */
typedef struct {
    uint8_t *first;
    int64_t stride[3];
} CellView;

/* The cells of `held`, which are at `data`, from `cell` on. */
CellView view_cells(const void *data, size_t cell_bytes, Block held, const int32_t cell[3]);

/* Copies a block of `size` cells. If they are floats, `target` may ask for their moments; it needs tiling_bytes then.
 */
Status move_cells(Compute *compute, CellView from, CellView to, const int32_t size[3], size_t cell_bytes,
                  FloatOutput *target);

/* One channel of a window of `input`, as a plain float volume: the input itself if it is one, else a new allocation. */
Status channel_as_floats(Compute *compute, const Volume *input, int64_t channel, Block window, Volume *floats);
size_t channel_as_floats_bytes(const Volume *input, Block window);

/* Spreads a block's floats out to every `channels`th place of `to`. */
Status floats_into_channel(Compute *compute, const float *floats, Block block, int64_t channels, float *to);

/* Over the cells of `block`, which `input` holds: the first channel, as floats. */
typedef struct {
    Volume input;
    Block block;
    float *output;
} ToFloatsArgs;
KERNEL_DECLARE(cells_to_floats, ToFloatsArgs);

/* Over elements. */
typedef struct {
    const void *from;
    void *to;
    Dtype dtype;
    int channels_with_alpha; /* 0 if there is no alpha */
} NegateArgs;
KERNEL_DECLARE(negate_cells, NegateArgs);

/* Over the elements of `block`. */
typedef struct {
    Block block;
    void *output;
    Dtype dtype;
    int64_t channels;
    const double *row_values; /* one for each of the block's rows along `row_axis`; or NULL */
    int row_axis;
    bool random;
    double least, most; /* a constant is `least` */
    uint64_t seed;
} FillArgs;
KERNEL_DECLARE(fill_cells, FillArgs);
