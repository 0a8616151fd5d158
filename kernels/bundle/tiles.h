/* The lower triangle of a sparse symmetric matrix, in square tiles that each hold column after column. */
#pragma once

#include "kernels/bundle/scene.h"

enum { TILE_SIDE = 32, TILE_AREA = TILE_SIDE * TILE_SIDE };

typedef struct {
    const int32_t *starts; /* each column of tiles: where it begins, with its diagonal tile */
    const int32_t *rows;   /* of each tile, rising within a column */
    double *values;
} Tiles;

/* The tile must exist. */
DEVICE double *tiles_find(const Tiles *tiles, int row, int column)
{
    int low = tiles->starts[column], high = min_i(tiles->starts[column + 1] - 1, low + row - column);
    while (low < high && tiles->rows[high] != row) {
        int middle = (low + high) / 2;
        if (tiles->rows[middle] < row)
            low = middle + 1;
        else
            high = middle;
    }
    return tiles->values + (int64_t)high * TILE_AREA;
}

/* Remembers the last tile that was looked up. */
typedef struct {
    int row, column;
    double *tile;
} TileCursor;

DEVICE double *tiles_entry(const Tiles *tiles, TileCursor *cursor, int row, int column)
{
    if (cursor->row != row / TILE_SIDE || cursor->column != column / TILE_SIDE) {
        cursor->row = row / TILE_SIDE;
        cursor->column = column / TILE_SIDE;
        cursor->tile = tiles_find(tiles, cursor->row, cursor->column);
    }
    return cursor->tile + column % TILE_SIDE * TILE_SIDE + row % TILE_SIDE;
}
