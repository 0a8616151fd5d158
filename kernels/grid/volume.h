/* A field of a grid on the device, or a window of one, and what lies past its edges. Axes are x, y, z; a 2D grid has
 * one cell along z, and x runs fastest in memory.
 *
 *        border | 0           held            size | border
 *       . . . . [ - - - - [ # # # # # ] - - - - - -] . . . .
 *
 * Kernels use the indices of the whole grid. The border maps an index to a cell, and a cell's slot is its position
 * within `held`. So a slab of a large grid gives the same values as the whole. */
#pragma once

#include "common/grid_names.h"
#include "kernels/math/scalar.h"

/* Marks a device function that is compiled anew for each caller's constants, on either backend. */
#ifdef __CUDACC__
#define SPECIALIZED DEVICE
#else
#define SPECIALIZED DEVICE __attribute__((always_inline, flatten))
#endif

/* Twice an axis, and an index that is one axis past either end, fit in 32 bits. */
enum { VOLUME_LONGEST_AXIS = 1000000000 };

typedef struct {
    int32_t first[3], size[3];
} Block;

typedef struct {
    const void *data;
    Dtype dtype;
    int64_t channels; /* at least 1 */
    int32_t size[3];  /* of the whole grid */
    Block held;       /* the cells in `data`. It may run past one end of an axis, and then goes on at the other */
    Border border;
    float border_value;
} Volume;

PORTABLE int64_t block_cells(Block block)
{
    return (int64_t)block.size[0] * block.size[1] * block.size[2];
}

/* `x`, `y` and `z` count from the block's first cell. */
PORTABLE int64_t block_index(const Block *block, int32_t x, int32_t y, int32_t z)
{
    return ((int64_t)z * block->size[1] + y) * block->size[0] + x;
}

PORTABLE void block_cell(const Block *block, int64_t index, int32_t cell[3])
{
    int64_t row = index / block->size[0], z = row / block->size[1];
    cell[0] = (int32_t)(index - row * block->size[0]) + block->first[0];
    cell[1] = (int32_t)(row - z * block->size[1]) + block->first[1];
    cell[2] = (int32_t)z + block->first[2];
}

PORTABLE Block volume_whole(const Volume *volume)
{
    Block whole = {{0, 0, 0}, {volume->size[0], volume->size[1], volume->size[2]}};
    return whole;
}

PORTABLE size_t volume_cell_bytes(const Volume *volume)
{
    return (size_t)volume->channels * (size_t)dtype_size(volume->dtype);
}

PORTABLE bool volume_is_plain_float(const Volume *volume)
{
    return volume->dtype == DTYPE_F32 && volume->channels == 1;
}

/* A view of one channel: its values are `channels` apart, from `data` on. */
PORTABLE Volume volume_channel(Volume volume, int64_t channel)
{
    volume.data = (const uint8_t *)volume.data + channel * dtype_size(volume.dtype);
    return volume;
}

/* After how many cells a border repeats the axis; 0 if it never does. */
PORTABLE int32_t border_period(Border border, int32_t size)
{
    if (border == BORDER_MIRROR)
        return max_i(2 * size - 2, 1);
    return border == BORDER_REFLECT ? 2 * size : border == BORDER_WRAP ? size : 0;
}

/* The cell that stands for any index; -1 for the constant. */
PORTABLE int32_t border_cell(Border border, int32_t size, int32_t index)
{
    if ((uint32_t)index < (uint32_t)size)
        return index;
    int32_t period = border_period(border, size);
    if (!period) {
        int32_t inward = border == BORDER_THIRD ? min_i(2, size - 1) : 0;
        return border == BORDER_CONSTANT ? -1 : index < 0 ? inward : size - 1 - inward;
    }
    index %= period;
    index += index < 0 ? period : 0;
    return index < size ? index : period - index - (border == BORDER_REFLECT);
}

/* Where any index along an axis is within `held`; -1 for the constant, and for a cell that is not held. */
PORTABLE int32_t volume_slot(const Volume *volume, int axis, int32_t index)
{
    int32_t size = volume->size[axis], cell = border_cell(volume->border, size, index);
    int32_t slot = cell - volume->held.first[axis];
    slot += slot < 0 ? size : slot >= size ? -size : 0;
    return cell >= 0 && slot < volume->held.size[axis] ? slot : -1;
}

/* volume_slot along z, for loops whose planes mostly need no border. */
PORTABLE int32_t volume_plane_slot(const Volume *volume, int32_t z)
{
    int32_t slot = z - volume->held.first[2];
    bool is_plain = (uint32_t)z < (uint32_t)volume->size[2] && (uint32_t)slot < (uint32_t)volume->held.size[2];
    return is_plain ? slot : volume_slot(volume, 2, z);
}

/* Of a plain float volume, with planes of fewer than 2³¹ cells. */
PORTABLE const float *volume_plane(const Volume *volume, int32_t slot)
{
    uint32_t area = (uint32_t)(volume->held.size[0] * volume->held.size[1]);
    return (const float *)volume->data + (uint64_t)(uint32_t)slot * area;
}

/* The number of any cell within `held`, or -1. */
PORTABLE int64_t volume_index(const Volume *volume, int32_t x, int32_t y, int32_t z)
{
    x = volume_slot(volume, 0, x);
    y = volume_slot(volume, 1, y);
    z = volume_slot(volume, 2, z);
    return (x | y | z) < 0 ? -1 : block_index(&volume->held, x, y, z);
}

/* Of a plain float volume. */
PORTABLE float volume_float(const Volume *volume, int32_t x, int32_t y, int32_t z)
{
    int64_t index = volume_index(volume, x, y, z);
    return index < 0 ? volume->border_value : ((const float *)volume->data)[index];
}

/* What must be held to read `count` cells from `first` along an axis, and `halo` more on each side. */
PORTABLE Block volume_window(const Volume *volume, int axis, int64_t first, int64_t count, int64_t halo)
{
    Block window = volume_whole(volume);
    int64_t size = volume->size[axis], from = first - halo, to = first + count + halo;
    if (volume->border != BORDER_WRAP) {
        from = max_i64(from, 0);
        to = max_i64(min_i64(to, size), from);
    }
    if (to - from < size) {
        window.first[axis] = (int32_t)from;
        window.size[axis] = (int32_t)(to - from);
    }
    return window;
}
