/* A box without size holds copies of one point, in the order of their indices. A query must take them all at once, or
 * each of many copies would visit all the others. */
#pragma once

#include "kernels/query/nearest/tree.h"

DEVICE bool holds_copies(const Obb *obb)
{
    const uint32_t least_size = 1 << 23;
    return (obb->packed[0] | obb->packed[1] | obb->packed[2]) < least_size;
}

/* The position of a box's first leaf if `side` is 0, and of its last if 1. */
DEVICE uint32_t outermost_leaf(const NearestTree *tree, const Obb *obb, int side)
{
    uint32_t child = obb->child;
    while (!bvh_is_leaf(child))
        child = tree->nodes[child].boxes[side].child;
    return child & ~BVH_LEAF;
}

/* Returns how many there are, and gives their place. */
DEVICE uint32_t count_copies(const NearestTree *tree, const Obb *obb, Vec3 *at)
{
    uint32_t last = outermost_leaf(tree, obb, 1);
    while (!(tree->primitives[last].tag & LAST_IN_LEAF))
        last++;
    *at = tree->primitives[last].at;
    return last + 1 - outermost_leaf(tree, obb, 0);
}
