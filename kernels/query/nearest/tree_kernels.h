/* The steps of building a NearestTree. */
#pragma once

#include "kernels/query/nearest/tree.h"

/* Copies hash to one slot of a table, which ends up holding the lowest of their indices. */
typedef struct {
    Shape shape;
    const float *offsets;
    uint32_t *table, *slots; /* a primitive has a slot if it is a later copy */
    uint32_t table_size;
    Box *boxes;
} CopiesArgs;
KERNEL_DECLARE(copies_insert, CopiesArgs);
KERNEL_DECLARE(copies_find_second, CopiesArgs); /* in a cleared table */
KERNEL_DECLARE(copies_drop, CopiesArgs);        /* those that the table does not hold */

typedef struct {
    Shape shape;
    const float *offsets;
    const uint32_t *order;
    NearestTree tree;
} StorePrimitivesArgs;
KERNEL_DECLARE(store_primitives, StorePrimitivesArgs);

/* One child of a node: its reference, and the positions of its primitives. Its number is 2 × the node's + 0 or 1. */
typedef struct {
    uint32_t child, first, count;
} Subtree;

#define NO_SUBTREE UINT32_MAX

/* A node of the binary tree stays if it has more than `leaf_size` primitives. Those that stay are numbered from left to
 * right, by the position that splits their two subtrees. */
typedef struct {
    Bvh binary;
    uint32_t *numbers; /* by that position */
    uint32_t leaf_size, node_count;
    Subtree *subtrees;
    uint32_t *parents; /* each node's subtree number, or NO_SUBTREE for the root; then the root's node number */
    NearestTree tree;
} TreeNodesArgs;
KERNEL_DECLARE(mark_nodes, TreeNodesArgs);
KERNEL_DECLARE(list_subtrees, TreeNodesArgs);

/* How far the contents of a large subtree extend along its box's axes, as ordered floats; 0 for a small subtree. */
typedef struct {
    uint32_t down[3], up[3];
} __attribute__((aligned(8))) Extent;

enum { FITTING_THREADS = 256, THREADS_PER_PART = 8 };

/* See fit_kernels.c. */
typedef struct {
    TreeNodesArgs nodes;
    Extent *extents; /* by the subtree's root node */
    uint32_t *parts, *part_count;
} FitArgs;
KERNEL_DECLARE(fit_small_subtrees, FitArgs);     /* a thread for each subtree; it orients large ones too */
KERNEL_DECLARE(measure_large_subtrees, FitArgs); /* THREADS_PER_PART for each part that there might be */
KERNEL_DECLARE(fit_large_subtrees, FitArgs);     /* over the nodes */
