/* Copies a block of cells between two layouts, each given by its strides. That crops, pastes, flips and transposes. A
 * cell is moved as words of 1, 2, 4 or 8 bytes, whatever its type. */
#pragma once

#include "kernels/grid/tiling.h"

/* Any element of 1, 2, 4 or 8 bytes, bit for bit. */
PORTABLE uint64_t bits_load(int bytes, const void *data, int64_t index)
{
    return bytes == 1   ? ((const uint8_t *)data)[index]
           : bytes == 2 ? ((const uint16_t *)data)[index]
           : bytes == 4 ? ((const uint32_t *)data)[index]
                        : ((const uint64_t *)data)[index];
}

PORTABLE void bits_store(int bytes, void *data, int64_t index, uint64_t bits)
{
    if (bytes == 1)
        ((uint8_t *)data)[index] = (uint8_t)bits;
    else if (bytes == 2)
        ((uint16_t *)data)[index] = (uint16_t)bits;
    else if (bytes == 4)
        ((uint32_t *)data)[index] = (uint32_t)bits;
    else
        ((uint64_t *)data)[index] = bits;
}

enum { MOVE_TILE = 64, MOVE_CPU_WIDTH = 256 };

/* Copies the tiling's block of cells. Strides are in cells, along x, y and z of the output. */
typedef struct {
    Tiling tiling; /* has partials only if the cells are floats */
    const void *from;
    void *to;
    int64_t from_stride[3], to_stride[3];
    int word_bytes;
    int64_t cell_words;
} MoveArgs;

PORTABLE int64_t strided(const int64_t stride[3], int32_t x, int32_t y, int32_t z)
{
    return x * stride[0] + y * stride[1] + z * stride[2];
}

PORTABLE bool move_is_transposed(const MoveArgs *args)
{
    return args->from_stride[0] > 1 || args->from_stride[0] < -1;
}

/* X(bits). These take cells of one word through shared memory, so that a transposition reads and writes whole rows. */
#define EACH_WORD(X) X(8) X(16) X(32) X(64)
#define DECLARE_MOVE(bits) KERNEL_DECLARE(move_tiles_##bits, MoveArgs);
EACH_WORD(DECLARE_MOVE)

KERNEL_DECLARE(move_words, MoveArgs); /* over every word of every cell */
KERNEL_DECLARE(move_rows, MoveArgs);  /* the CPU's own, over tiles. It gathers no moments */
