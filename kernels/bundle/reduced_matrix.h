/* The reduced camera matrix, written out for the direct solver.
 *
 * It is scaled so that no entry exceeds 1, and summed in 64-bit fixed point. That is finer than float64, and integer
 * atomics give the same sum in any order. */
#pragma once

#include "kernels/bundle/tiles.h"

#define FIXED_ONE 0x1p58

typedef struct {
    int32_t at[WIDE_COLUMNS]; /* -1 for a column that is not free */
} NodePlaces;

/* Every two observations of one point, sorted by their cameras. */
typedef struct {
    int64_t count;
    uint64_t *keys; /* from the top: the two positions within the track, 16 bits each; then the two cameras */
    uint32_t *points;
} Pairs;

typedef struct {
    Tiles tiles;
    Pairs pairs;
    const NodePlaces *places; /* each unknown's row in the matrix */
} ReducedMatrix;

/* Adds one row of a block between two cameras, and its mirror image. A camera's `own` block is its own mirror image. */
DEVICE void matrix_add_row(const ReducedMatrix *matrix, const Scene *scene, uint32_t row_camera, int row,
                           uint32_t column_camera, const double *values, int columns, bool own)
{
    int64_t row_node = column_owner(scene, row_camera, row);
    int first = matrix->places[row_node].at[row];
    if (first < 0)
        return;
    double row_scale = FIXED_ONE * scene->scales[row_node].at[row];
    TileCursor cursor = {-1, -1, NULL};
    UNROLL
    for (int column = 0; column < columns; column++) {
        int64_t node = column_owner(scene, column_camera, column);
        int second = matrix->places[node].at[column];
        if (second < 0 || (own && column > row))
            continue;
        double value = values[column] * row_scale * scene->scales[node].at[column] * (first == second && !own ? 2 : 1);
        if (fabs(value) < 0x1p63)
            atomic_add_u64((uint64_t *)tiles_entry(&matrix->tiles, &cursor, max_i(first, second), min_i(first, second)),
                           (uint64_t)(int64_t)value);
    }
}
