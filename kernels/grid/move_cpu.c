#include "kernels/grid/move.h"

SPECIALIZED void move_tile(const MoveArgs *args, const Block *tile, int32_t z, size_t cell_bytes)
{
    const int64_t bytes = (int64_t)cell_bytes;
    const int64_t from_x = args->from_stride[0] * bytes, from_y = args->from_stride[1] * bytes;
    const int64_t to_x = args->to_stride[0] * bytes, to_y = args->to_stride[1] * bytes;
    const char *from = (const char *)args->from + strided(args->from_stride, tile->first[0], tile->first[1], z) * bytes;
    char *to = (char *)args->to + strided(args->to_stride, tile->first[0], tile->first[1], z) * bytes;
    const int width = tile->size[0], height = tile->size[1];
    if (from_x == bytes && to_x == bytes) {
        for (int y = 0; y < height; y++)
            memcpy(to + y * to_y, from + y * from_y, (size_t)width * cell_bytes);
        return;
    }
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            memcpy(to + y * to_y + x * to_x, from + y * from_y + x * from_x, cell_bytes);
}

/* The usual sizes of a cell are copied without a call. */
#define EACH_CELL_SIZE(X) X(1) X(2) X(3) X(4) X(8) X(12)

CPU_KERNEL(move_rows, args, begin, end, 1)
{
    const size_t cell_bytes = (size_t)(args->cell_words * args->word_bytes);
    for (int64_t group = begin; group < end; group++) {
        const Block tile = tile_at(&args->tiling, group);
        for (int32_t z = tile.first[2]; z < tile.first[2] + tile.size[2]; z++)
            switch (cell_bytes) {
#define MOVE_CASE(bytes)                  \
    case bytes:                           \
        move_tile(args, &tile, z, bytes); \
        break;
                EACH_CELL_SIZE(MOVE_CASE)
            default:
                move_tile(args, &tile, z, cell_bytes);
            }
    }
}
