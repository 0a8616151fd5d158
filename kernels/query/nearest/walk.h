/* The one traversal: it yields the leaves whose boxes measure no more than a limit, the lesser side first. The limit
 * may fall between calls.
 *
 *     WALK(walk, tree);
 *     for (uint32_t position; walk_next(&walk, measure_squared, &point, limit, &position);)
 *         FOR_EACH_IN_LEAF(primitive, position, tree, corners) { … }
 */
#pragma once

#include "kernels/query/nearest/tree.h"

typedef struct {
    uint32_t child;
    float measure;
} __attribute__((aligned(8))) Pending;

/* The stack is apart, so that the rest can live in registers. */
typedef struct {
    const NearestNode *nodes;
    Pending *stack;
    int depth;
} Walk;

#define WALK(walk, tree)                      \
    Pending walk##_stack[BVH_MOST_DEPTH + 1]; \
    Walk walk = walk_start(tree, walk##_stack)

DEVICE Walk walk_start(const NearestTree *tree, Pending *stack)
{
    Pending root = {tree->root, -INFINITY};
    stack[0] = root;
    Walk walk = {tree->nodes, stack, 1};
    return walk;
}

/* At most the measure of anything in the box. `side` is 2 × its node's index + 0 or 1. */
typedef float Measure(const Bound *bound, uint32_t side, const void *query);

/* The query is a Vec3. */
DEVICE float measure_squared(const Bound *bound, uint32_t side, const void *query)
{
    return bound_distance_squared(bound, *(const Vec3 *)query);
}

/* The limit under which measure_squared, for all its rounding, loses nothing at this squared distance. */
DEVICE float limit_for(float squared)
{
    return squared * (1 + 2e-6f);
}

#define WALK_ENDED UINT32_MAX

DEVICE uint32_t walk_pop(Walk *walk, float limit)
{
    while (walk->depth > 0) {
        Pending pending = walk->stack[--walk->depth];
        if (pending.measure <= limit)
            return pending.child;
    }
    return WALK_ENDED;
}

DEVICE __attribute__((always_inline)) bool walk_next(Walk *walk, Measure *measure, const void *query, float limit,
                                                     uint32_t *position)
{
    uint32_t next = walk_pop(walk, limit);
    while (!bvh_is_leaf(next)) {
        NearestNode node = walk->nodes[next];
        float left = measure(&node.sides[0], 2 * next, query), right = measure(&node.sides[1], 2 * next + 1, query);
        bool right_first = right < left;
        Pending later = {right_first ? node.sides[0].child : node.sides[1].child, max_f(left, right)};
        if (later.measure <= limit)
            walk->stack[walk->depth++] = later;
        next = right_first ? node.sides[1].child : node.sides[0].child;
        if (min_f(left, right) > limit)
            next = walk_pop(walk, limit);
    }
    *position = next & ~BVH_LEAF;
    return next != WALK_ENDED;
}

/* A primitive's corners, in registers. */
typedef struct {
    Corner a, b, c;
} Primitive;

DEVICE Primitive primitive_load(const NearestTree *tree, uint32_t position, int corners)
{
    const Corner *first = tree->primitives + (size_t)position * corners;
    Primitive primitive = {first[0], first[corners > 1], first[corners - 1]};
    return primitive;
}

/* Runs the statement that follows for each Primitive of a leaf, advancing `position`. */
#define FOR_EACH_IN_LEAF(primitive, position, tree, corners) \
    for (Primitive primitive = {{{0, 0, 0}, 0}};             \
         !(primitive.a.tag & ENDS_LEAF) && (primitive = primitive_load(tree, position, corners), true); position++)
