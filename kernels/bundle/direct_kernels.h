#pragma once

#include "kernels/bundle/reduced_matrix.h"

enum { DIRECT_MOST_CAMERAS = 1 << 15, COUNTED_POINTS = 16 };

typedef struct {
    Scene scene;
    uint32_t *pair_starts; /* for each point */
    uint64_t *pair_count;
    uint64_t *graph; /* a row of bits for each camera: those that share a point with it */
    ReducedMatrix matrix;
    const int32_t *unknowns; /* of each row of the matrix: node × WIDE_COLUMNS + column, or -1 */
    double *vector;
} DirectArgs;

/* Once: */
KERNEL_DECLARE(bundle_count_pairs, DirectArgs);     /* each COUNTED_POINTS points */
KERNEL_DECLARE(bundle_find_neighbours, DirectArgs); /* each camera */
KERNEL_DECLARE(bundle_list_pairs, DirectArgs);      /* each observation */

/* For each step: */
KERNEL_DECLARE(bundle_add_blocks, DirectArgs);   /* each column of each camera */
KERNEL_DECLARE(bundle_float_tiles, DirectArgs);  /* each entry of the matrix: from fixed point */
KERNEL_DECLARE(bundle_set_unknowns, DirectArgs); /* each row: its stiffness and right-hand side */
KERNEL_DECLARE(bundle_get_steps, DirectArgs);    /* each column of each node */
