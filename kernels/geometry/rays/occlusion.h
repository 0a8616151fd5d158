/* Whether anything at all lies on a ray. */
#pragma once

#include "kernels/geometry/rays/node_test.h"

/* Neither a node nor a leaf. */
#define NOTHING INT32_MIN

enum { WALK_STACK_SIZE = (RAY_NODE_WIDTH - 1) * RAY_TREE_MOST_DEPTH + 1 };

DEVICE bool leaf_blocks(const RayTree *tree, int32_t leaf, const Heading *heading, Vec3 permuted_origin, float reach)
{
    bool blocks = false;
    UNROLL
    for (int i = 0; i < RAY_LEAF_TRIANGLES; i++) {
        RayTriangle permuted = triangle_permute(&tree->triangles[(uint32_t)~leaf + i], heading);
        ShearedTriangle sheared = triangle_shear(&permuted, heading, permuted_origin);
        bool is_face = triangle_face(&permuted) >= 0;
        blocks |= is_face & sheared_blocks(&sheared, heading, reach);
    }
    return blocks;
}

/* find_blocker gives a leaf that stops the ray before `reach`, or NOTHING. */
#ifdef __CUDACC__

enum { NODES_PER_LEAF_TURN = 2 };

/* A leaf waits for its turn while the walk goes on, so that more of a warp tests leaves at once (Aila and Laine 2009).
 */
DEVICE int32_t find_blocker(const RayTree *tree, const Ray *ray, Vec3 permuted_origin, float reach)
{
    Slabs slabs = slabs_of(ray);
    int32_t stack[WALK_STACK_SIZE];
    stack[0] = NOTHING;
    for (int32_t top = 0, depth = 1; top != NOTHING;) {
        int32_t leaf = NOTHING;
        UNROLL
        for (int turn = 0; turn < NODES_PER_LEAF_TURN; turn++) {
            if (top >= 0) {
                const RayNode *node = ray_tree_node(tree, top);
                NodeChildren children = node->children;
                Entries entries;
                uint32_t met = node_test(node, &slabs, reach, &entries);
                top = stack[--depth];
                FOR_EACH_CHILD (child, met) {
                    stack[depth++] = top;
                    top = children.at[child];
                }
            }
            if (top < 0 && top != NOTHING && leaf == NOTHING) {
                leaf = top;
                top = stack[--depth];
            }
        }
        if (leaf != NOTHING && leaf_blocks(tree, leaf, &ray->heading, permuted_origin, reach))
            return leaf;
    }
    return NOTHING;
}

#else

/* Nearest first, since what blocks a ray is mostly near. */
DEVICE int32_t find_blocker(const RayTree *tree, const Ray *ray, Vec3 permuted_origin, float reach)
{
    Slabs slabs = slabs_of(ray);
    int32_t stack[WALK_STACK_SIZE];
    stack[0] = NOTHING;
    for (int32_t top = 0, depth = 1; top != NOTHING;) {
        if (top >= 0) {
            const RayNode *node = ray_tree_node(tree, top);
            Entries entries;
            uint32_t met = node_test(node, &slabs, reach, &entries);
            if (met) {
                int nearest = met & (met - 1) ? nearest_child(&entries, met) : __builtin_ctz(met);
                top = node->children.at[nearest];
                FOR_EACH_CHILD (child, met ^ 1u << nearest)
                    stack[depth++] = node->children.at[child];
                continue;
            }
        } else if (leaf_blocks(tree, top, &ray->heading, permuted_origin, reach)) {
            return top;
        }
        top = stack[--depth];
    }
    return NOTHING;
}

#endif

/* `*blocker` starts as NOTHING, and is the leaf that stopped the ray before, which is tried first. */
DEVICE bool ray_is_blocked(const RayTree *tree, const Ray *ray, float reach, int32_t *blocker)
{
    Vec3 permuted_origin = heading_permute(&ray->heading, ray->origin);
    if (*blocker != NOTHING && leaf_blocks(tree, *blocker, &ray->heading, permuted_origin, reach))
        return true;
    *blocker = find_blocker(tree, ray, permuted_origin, reach);
    return *blocker != NOTHING;
}
