/* The steps of building a NearestTree. */
#pragma once

#include "kernels/query/nearest/tree.h"

/* Copies meet in one slot of a hash table, which ends up holding the lowest of their indices. */
typedef struct {
    Shape shape;
    const float *offsets;
    uint32_t *table, *slots; /* a primitive has a slot if it is a later copy */
    uint32_t table_size;
    Box *boxes;
} CopiesArgs;
KERNEL_DECLARE(copies_meet, CopiesArgs);
KERNEL_DECLARE(copies_find_second, CopiesArgs); /* in a cleared table */
KERNEL_DECLARE(copies_drop, CopiesArgs);        /* those that the table does not hold */

typedef struct {
    Shape shape;
    const float *offsets;
    const uint32_t *order;
    NearestTree tree;
} StorePrimitivesArgs;
KERNEL_DECLARE(store_primitives, StorePrimitivesArgs);

/* One side of a node: what is inside, and the positions of its primitives. Its number is 2 × the node's + 0 or 1. */
typedef struct {
    uint32_t child, first, count;
} Side;

#define NO_SIDE UINT32_MAX

/* A node of the binary tree stays if it has more than `leaf_size` primitives. Those that stay are numbered from left to
 * right, by the position at which their sides meet. */
typedef struct {
    Bvh binary;
    uint32_t *numbers; /* by that position */
    uint32_t leaf_size, node_count;
    Side *sides;
    uint32_t *holders; /* of each node, the side that it is inside, or NO_SIDE; after them, the root's number */
    NearestTree tree;
} TreeNodesArgs;
KERNEL_DECLARE(mark_nodes, TreeNodesArgs);
KERNEL_DECLARE(list_sides, TreeNodesArgs);

/* How far the contents of a large side reach along its box's axes, as ordered floats; 0 for a small side. */
typedef struct {
    uint32_t down[3], up[3];
} __attribute__((aligned(8))) Reach;

enum { FITTING_THREADS = 256, THREADS_PER_PART = 8 };

/* One thread fits a box to a small side. A small side of a large node is a part of every large side above it. */
typedef struct {
    TreeNodesArgs nodes;
    Reach *reaches; /* by the number of the node inside the side */
    uint32_t *parts, *part_count;
} FitArgs;
KERNEL_DECLARE(fit_small_sides, FitArgs);     /* a thread for each side; it orients large ones too */
KERNEL_DECLARE(measure_large_sides, FitArgs); /* THREADS_PER_PART for each part that there might be */
KERNEL_DECLARE(fit_large_sides, FitArgs);     /* over the nodes */
