/* Sparse Cholesky factorisation by tiles (cholesky_kernels.c). */
#pragma once

#include "kernels/bundle/bundle.h"

enum { TILE_SIDE = 32, TILE_AREA = TILE_SIDE * TILE_SIDE };

/* The lower triangle of a symmetric matrix, as compressed sparse columns of tiles. A tile is dense and column-major. */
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

/* One launch: the matrix, and the columns of one round. */
typedef struct {
    Tiles tiles;
    double *inverses; /* L⁻ᵀ of each diagonal tile */
    double *vector;   /* the right-hand side, which becomes the solution */
    const int32_t *columns;
    double *selected; /* A⁻¹, in tiles like those of `tiles` */
    int tasks;        /* groups for each column; a shorter column leaves some idle */
} CholeskyStep;

#ifndef __CUDACC__ /* The rest runs on the host. */

#include "kernels/bundle/dissection.h"

typedef struct {
    int first, count; /* of its columns, in the schedule */
    int tallest;      /* the most tiles in one of them */
} CholeskyRound;

typedef struct {
    int column_count, round_count;
    int64_t tile_count, product_count;
    int32_t *starts, *rows, *schedule; /* on the host */
    CholeskyRound *rounds;
    CholeskyStep device;
    Graph *graph;
} Cholesky;

/* Row k of `pattern` has a bit for each tile of column k, from its diagonal down. The symbolic factorisation: adds the
 * fill-in, and sets the counts but for `round_count`. */
void cholesky_count(BitMatrix *pattern, Cholesky *cholesky);
size_t cholesky_bytes(int64_t column_count, int64_t tile_count);

/* Schedules and allocates. The caller then fills `device.tiles.values` and `device.vector` before each solve. */
Status cholesky_open(Compute *compute, const BitMatrix *pattern, Cholesky *cholesky);

/* A matrix that is not positive definite gives NaN. */
Status cholesky_solve(Cholesky *cholesky, Deadline *deadline);

/* After that, solves for another `device.vector`. */
void cholesky_solve_again(Compute *compute, const Cholesky *cholesky);

/* After that too: the entries of the inverse for which the factor has tiles. It needs as much memory again. */
Status cholesky_invert(Cholesky *cholesky, Deadline *deadline, Tiles *inverse);

#endif
