/* What the two backends share in finding whether anything at all lies on a ray. */
#pragma once

#include "kernels/query/ray/node_test.h"

/* Neither a node nor a leaf. */
#define NOTHING INT32_MIN

enum { WALK_STACK_SIZE = (RAY_NODE_WIDTH - 1) * RAY_TREE_MOST_DEPTH + 1 };

DEVICE bool leaf_blocks(const RayTree *tree, int32_t leaf, const RayHeading *heading, Vec3 permuted_origin, float reach)
{
    bool blocks = false;
    UNROLL
    for (int i = 0; i < RAY_LEAF_TRIANGLES; i++) {
        RayTriangle permuted = triangle_permute(&tree->triangles[(uint32_t)~leaf] + i, heading);
        ShearedTriangle sheared = triangle_shear(&permuted, heading, permuted_origin);
        blocks |= sheared_blocks(&sheared, heading, reach); /* never the padding, whose corners are NaN */
    }
    return blocks;
}
