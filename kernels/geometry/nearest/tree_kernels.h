/* The steps of building a NearestTree. */
#pragma once

#include "kernels/geometry/nearest/tree.h"

/* Copies meet in one slot of a hash table, which ends up holding the lowest of their indices. */
typedef struct {
    Shape shape;
    const float *offsets;
    uint32_t *table, *slots;
    uint32_t table_size;
    bool again; /* a later pass, among the copies that have no box yet */
    Box *boxes;
} CopiesArgs;
KERNEL_DECLARE(copies_meet, CopiesArgs);
KERNEL_DECLARE(copies_keep_first, CopiesArgs);

typedef struct {
    Shape shape;
    const float *offsets;
    const uint32_t *order;
    NearestTree tree;
} StorePrimitivesArgs;
KERNEL_DECLARE(store_primitives, StorePrimitivesArgs);

/* How far the contents of a large side reach along its box's axes, as ordered floats; 0 for a small side. */
typedef struct {
    uint32_t down[3], up[3];
} Reach;

/* A node of the binary tree stays if it has more than `leaf_size` primitives. Those that stay are numbered from left to
 * right, by the position at which their sides meet. */
typedef struct {
    const BvhNode *binary;
    uint32_t binary_root;
    uint32_t *numbers; /* by that position */
    uint32_t leaf_size;
    Reach *reaches; /* by the number of the node inside the side */
    NearestTree tree;
} TreeNodesArgs;
KERNEL_DECLARE(mark_nodes, TreeNodesArgs);
KERNEL_DECLARE(fit_small_sides, TreeNodesArgs); /* over both sides of every binary node; it orients large ones too */
KERNEL_DECLARE(measure_large_sides, TreeNodesArgs); /* likewise */
KERNEL_DECLARE(fit_large_sides, TreeNodesArgs);     /* over both sides of every node that stays */

DEVICE uint32_t node_split(const BvhNode *binary, BvhNode node)
{
    return node.first + bvh_count(binary, node.left);
}
