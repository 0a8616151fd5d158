/* Depth-first traversal of a NearestTree by one thread, on which its queries are built.
 *
 *     FOR_EACH_LEAF (position, tree, squared_distance_to_box, &point, limit)
 *         FOR_EACH_IN_LEAF (primitive, position, tree, corners) { … }
 *
 * This visits each leaf whose box is within `limit`, the nearer child first. `limit` is evaluated again after each
 * leaf, so a search can lower it as it finds better answers. The farther children wait on a stack with their distances,
 * and are skipped if the limit has fallen below those. */
#pragma once

#include "kernels/query/nearest/tree.h"

/* A lower bound on the query's distance to anything in the box. `number` is 2 × its node's index + 0 or 1. */
typedef float BoxDistance(const Obb *obb, uint32_t number, const void *query);

/* The query is a Vec3. */
DEVICE float squared_distance_to_box(const Obb *obb, uint32_t number, const void *query)
{
    return obb_distance_squared(obb, *(const Vec3 *)query);
}

/* The limit that keeps every box with a primitive at this squared distance, despite rounding. */
DEVICE float pruning_limit(float squared)
{
    return squared * (1 + 2e-6f);
}

typedef struct {
    uint32_t child;
    float distance;
} __attribute__((aligned(8))) StackEntry;

#define TRAVERSAL_ENDED UINT32_MAX /* it has the BVH_LEAF bit, so it also ends a descent */

DEVICE uint32_t traversal_pop(const StackEntry *stack, int *depth, float limit)
{
    while (*depth > 0) {
        StackEntry entry = stack[--*depth];
        if (entry.distance <= limit)
            return entry.child;
    }
    return TRAVERSAL_ENDED;
}

/* Returns the depth of the stack. */
DEVICE int traversal_start(const NearestTree *tree, StackEntry *stack)
{
    StackEntry root = {tree->root, -INFINITY};
    stack[0] = root;
    return 1;
}

/* Finds the position of the next leaf's first primitive. False if there is none. */
DEVICE __attribute__((always_inline)) bool traversal_next(const NearestTree *tree, StackEntry *stack, int *depth,
                                                          BoxDistance *distance, const void *query, float limit,
                                                          uint32_t *position)
{
    uint32_t next = traversal_pop(stack, depth, limit);
    while (!bvh_is_leaf(next)) {
        NearestNode node = tree->nodes[next];
        float left = distance(&node.boxes[0], 2 * next, query), right = distance(&node.boxes[1], 2 * next + 1, query);
        bool right_first = right < left;
        StackEntry farther = {right_first ? node.boxes[0].child : node.boxes[1].child, max_f(left, right)};
        if (farther.distance <= limit)
            stack[(*depth)++] = farther;
        next = right_first ? node.boxes[1].child : node.boxes[0].child;
        if (min_f(left, right) > limit)
            next = traversal_pop(stack, depth, limit);
    }
    *position = next & ~BVH_LEAF;
    return next != TRAVERSAL_ENDED;
}

/* The first two loops run once: they only declare the stack and its depth. */
#define FOR_EACH_LEAF(position, tree, distance, query, limit)                                                         \
    for (StackEntry position##_stack[BVH_MOST_DEPTH + 1], *position##_once = position##_stack; position##_once;)      \
        for (int position##_depth = traversal_start(tree, position##_stack); position##_once; position##_once = NULL) \
            for (uint32_t position;                                                                                   \
                 traversal_next(tree, position##_stack, &position##_depth, distance, query, limit, &position);)
