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

/* Columns that follow each other, and have the same rows below them. Its own rows and columns count from 0:
 *
 *     x .      a width of 2
 *     x x
 *     x x      and a height of 4
 *     x x
 */
typedef struct {
    int32_t first, width, height;
    int32_t start; /* of its tiles */
} Supernode;

DEVICE double *supernode_tile(const Tiles *tiles, const Supernode *node, int row, int column)
{
    return tiles->values + ((int64_t)node->start + column * node->height - column * (column + 1) / 2 + row) * TILE_AREA;
}

/* The matrix's row of tiles for one of its own. */
DEVICE int supernode_row(const Tiles *tiles, const Supernode *node, int row)
{
    return tiles->rows[node->start + row];
}

/* In place of a column: the work between a supernode and the rows below it. */
enum { BELOW_SUPERNODE = -1 };

/* One launch: the matrix, and some supernodes that do not depend on each other. */
typedef struct {
    Tiles tiles;
    double *inverses; /* L⁻ᵀ of each diagonal tile */
    double *vector;   /* the right-hand side, which becomes the solution */
    const Supernode *supernodes;
    double *selected; /* A⁻¹, in tiles like those of `tiles` */
    int column;       /* of each supernode */
    int tasks;        /* groups for each supernode; a smaller one leaves some idle */
    int row_tasks;    /* of cholesky_update, for each UPDATE_COLUMNS columns */
} CholeskyStep;

/* An update subtracts the products of a supernode's source columns from the target columns, which its rows name. */
typedef struct {
    int first_source, first_target, end_target; /* the sources end where the targets begin */
} UpdateRange;

/* Within a supernode, columns are applied in runs that double as the digits of a binary counter do. So each reaches
 * every later one exactly once, and a tile is rewritten only a few times. */
PORTABLE UpdateRange update_range(int width, int height, int column)
{
    int done = column + 1, run = done & -done;
    UpdateRange within = {done - run, done, min_i(done + run, width)}, below = {0, width, height};
    return column == BELOW_SUPERNODE ? below : within;
}

/* For each UPDATE_COLUMNS targets, one task updates the vector, and each of the others UPDATE_ROWS rows of tiles. */
enum { UPDATE_ROWS = 4, UPDATE_COLUMNS = 2 };
KERNEL_DECLARE(cholesky_update, CholeskyStep);

#ifndef __CUDACC__ /* The rest runs on the host. */

#include "kernels/bundle/dissection.h"

/* A run of the schedule's supernodes. */
typedef struct {
    int first, count;
    int widest, tallest, most_below;
} CholeskyBatch;

/* Supernodes of one height in the elimination tree. Those of one of its batches have no row in common. */
typedef struct {
    CholeskyBatch all;
    int first_batch, end_batch;
} CholeskyLevel;

typedef struct {
    int column_count, supernode_count, level_count;
    int64_t tile_count, product_count;
    Supernode *supernodes; /* by their columns, from the analysis until cholesky_open has scheduled them */
    CholeskyLevel *levels;
    CholeskyBatch *batches;
    CholeskyStep device;
    Graph *graph;
} Cholesky;

/* Row k of `pattern` has a bit for each tile of column k, from its diagonal down. The symbolic factorisation: adds the
 * fill-in, finds the supernodes, and counts the tiles and their products. */
Status cholesky_analyse(Arena *arena, BitMatrix *pattern, Cholesky *cholesky);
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
