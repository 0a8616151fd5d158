/* One ray's walks through the tree: to its first hit, to any hit, and to the leaves around its origin.
 *
 * Each is a depth-first search with a stack, which tests all of a node's child boxes at once by their slabs. Boxes are
 * widened by a bound on all rounding (Ize 2013), so no walk passes over a triangle that ray.h's test would hit, and the
 * answer is that of testing every triangle. Nodes and leaves take turns in one loop: with a loop for each, a warp's
 * threads would mostly wait for one another. packet.h finds any hit for 32 parallel rays at once. */
#pragma once

#include "kernels/query/ray/tree.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

enum {
    ALL_CHILDREN = (1 << RAY_NODE_WIDTH) - 1,
    TRACE_STACK_SIZE = (RAY_NODE_WIDTH - 1) * RAY_TREE_MOST_DEPTH + 1,
    MOST_NEARBY_LEAVES = 8,
    NO_NODE = INT32_MIN, /* a reference to neither a node nor a leaf */
};

/* Along each axis, the distance to a plane is its coordinate × inverse + offset. */
typedef struct {
    float inverse[3], entry_offset[3], exit_offset[3];
    uint32_t entry_side[3];
} RaySlabs;

/* Boxes grow by more than all the rounding here and in the triangle test, for a tree within [-1, 1]³. */
DEVICE float box_slack(Vec3 origin)
{
    return 0x1.8p-21f * (1 + max_f(fabsf(origin.x), max_f(fabsf(origin.y), fabsf(origin.z))));
}

DEVICE RaySlabs slabs_of(const Ray *ray)
{
    float slack = box_slack(ray->origin);
    RaySlabs slabs;
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        float inverse = vec3_at(ray->heading.inverse, axis), offset = -vec3_at(ray->origin, axis) * inverse;
        slabs.inverse[axis] = inverse;
        slabs.entry_offset[axis] = fmaf(-slack, fabsf(inverse), offset);
        slabs.exit_offset[axis] = fmaf(slack, fabsf(inverse), offset);
        slabs.entry_side[axis] = inverse < 0;
    }
    return slabs;
}

/* Where the ray enters each child's box. Distances are compared as integers: the floats that matter are not negative,
 * and order alike. */
typedef struct {
    int32_t at[RAY_NODE_WIDTH];
} EntryDistances;

/* node_test gives a bit for each child that the ray meets before `reach`. */
#ifdef __AVX2__

DEVICE __m256i plane_distances(const NodePlanes *planes, float inverse, float offset)
{
    return _mm256_castps_si256(
        _mm256_fmadd_ps(_mm256_load_ps(planes->at), _mm256_set1_ps(inverse), _mm256_set1_ps(offset)));
}

DEVICE uint32_t node_test(const RayNode *node, const RaySlabs *slabs, float reach, EntryDistances *entries)
{
    __m256i entry = _mm256_setzero_si256(), exit = _mm256_castps_si256(_mm256_set1_ps(reach));
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        const NodePlanes *sides = node->planes[axis];
        uint32_t side = slabs->entry_side[axis];
        entry = _mm256_max_epi32(entry, plane_distances(&sides[side], slabs->inverse[axis], slabs->entry_offset[axis]));
        exit =
            _mm256_min_epi32(exit, plane_distances(&sides[side ^ 1], slabs->inverse[axis], slabs->exit_offset[axis]));
    }
    _mm256_storeu_si256((__m256i *)entries->at, entry);
    return ALL_CHILDREN ^ (uint32_t)_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpgt_epi32(entry, exit)));
}

#define FOR_EACH_CHILD(child, met) \
    for (uint32_t rest = (met), child; rest && (child = (uint32_t)__builtin_ctz(rest), true); rest &= rest - 1)

#else

DEVICE uint32_t node_test(const RayNode *node, const RaySlabs *slabs, float reach, EntryDistances *entries)
{
    NodePlanes near[3], far[3];
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        near[axis] = node->planes[axis][slabs->entry_side[axis]];
        far[axis] = node->planes[axis][slabs->entry_side[axis] ^ 1];
    }
    uint32_t met = 0;
    UNROLL
    for (int child = 0; child < RAY_NODE_WIDTH; child++) {
        int32_t entry = 0, exit = (int32_t)float_bits(reach);
        UNROLL
        for (int axis = 0; axis < 3; axis++) {
            float inverse = slabs->inverse[axis];
            entry = max_i(entry, (int32_t)float_bits(fmaf(near[axis].at[child], inverse, slabs->entry_offset[axis])));
            exit = min_i(exit, (int32_t)float_bits(fmaf(far[axis].at[child], inverse, slabs->exit_offset[axis])));
        }
        entries->at[child] = entry;
        met |= (uint32_t)(entry <= exit) << child;
    }
    return met;
}

/* Unrolled, so that arrays indexed by the child stay in registers. */
#define FOR_EACH_CHILD(child, met)                            \
    UNROLL                                                    \
    for (uint32_t child = 0; child < RAY_NODE_WIDTH; child++) \
        if ((met) >> child & 1)

#endif

/* The child's number replaces the lowest bits of its distance, so that one minimum finds both. */
DEVICE int nearest_child(const EntryDistances *entries, uint32_t met)
{
    int32_t first = INT32_MAX;
    FOR_EACH_CHILD (child, met)
        first = min_i(first, (entries->at[child] & -RAY_NODE_WIDTH) | (int32_t)child);
    return first & (RAY_NODE_WIDTH - 1);
}

/* Nothing in the tree is farther than this from its centre. */
#define TREE_RADIUS 2.0

/* How far to advance a ray before tracing it, at least `least`. From far off, float32 would blur the whole tree. */
DEVICE double ray_start(DVec3 origin, DVec3 direction, double least)
{
    double arrival = -dvec3_dot(origin, direction) - TREE_RADIUS;
    return arrival - TREE_RADIUS > least ? arrival : least;
}

/* False if a ray that starts where ray_start says cannot meet the tree. */
DEVICE bool ray_is_near(Vec3 start)
{
    return vec3_dot(start, start) < (float)(9 * TREE_RADIUS * TREE_RADIUS);
}

/* Limits a ray's length to a finite one, which stops short of the empty boxes of absent children. */
DEVICE float ray_reach(float length)
{
    return min_f(length, (float)(4 * TREE_RADIUS));
}

/* The distance's bits above the face: the lesser of two hits is the nearer, or else that of the lower face. */
typedef uint64_t Hit;

enum { NO_HIT = -1 }; /* the face of a miss */

DEVICE Hit hit_of(float distance, int32_t face)
{
    return (uint64_t)float_bits(fabsf(distance)) << 32 | (uint32_t)face;
}

DEVICE float hit_distance(Hit hit)
{
    return float_from_bits((uint32_t)(hit >> 32));
}

DEVICE int32_t hit_face(Hit hit)
{
    return (int32_t)(uint32_t)hit;
}

/* The lesser of `hit` and the triangle's. */
DEVICE Hit triangle_test(const RayTriangle *permuted, const RayHeading *heading, Vec3 permuted_origin, Hit hit)
{
    ShearedTriangle sheared = triangle_shear(permuted, heading, permuted_origin);
    float distance = sheared_distance(&sheared, heading);
    Hit own = hit_of(distance, triangle_face(permuted));
    return distance >= 0 && own < hit ? own : hit;
}

typedef struct __attribute__((aligned(8))) {
    int32_t node;
    uint32_t children; /* still to visit */
} PendingNode;

/* Takes the nearest child first. A node is tested again when the walk returns to it, since a hit shortens the ray. */
DEVICE Hit trace_first_hit(const RayTree *tree, const Ray *ray, float reach)
{
    RaySlabs slabs = slabs_of(ray);
    Vec3 permuted_origin = heading_permute(&ray->heading, ray->origin);
    Hit hit = hit_of(reach, NO_HIT);
    PendingNode stack[RAY_TREE_MOST_DEPTH], at = {0, ALL_CHILDREN};
    for (int depth = 0;;) {
        const RayNode *node = ray_tree_node(tree, at.node);
        EntryDistances entries;
        at.children &= node_test(node, &slabs, hit_distance(hit), &entries);
        if (at.children) {
            int nearest = nearest_child(&entries, at.children);
            at.children ^= 1u << nearest;
            if (at.children)
                stack[depth++] = at;
            at.node = node->children.at[nearest];
            at.children = at.node >= 0 ? ALL_CHILDREN : 0;
        }
        if (at.node < 0) {
            UNROLL
            for (int i = 0; i < RAY_LEAF_TRIANGLES; i++) {
                RayTriangle permuted = triangle_permute(ray_tree_leaf(tree, at.node) + i, &ray->heading);
                hit = triangle_test(&permuted, &ray->heading, permuted_origin, hit);
            }
        }
        if (!at.children && depth == 0)
            return hit;
        if (!at.children)
            at = stack[--depth];
    }
}

/* The part of a ray that begins `start` from where it was cast, and is `reach` long. */
typedef struct {
    Ray ray;
    Vec3 permuted_origin;
    float start, reach;
} RaySegment;

DEVICE RaySegment segment_of(Vec3 from, const RayHeading *heading, float start, float end)
{
    Vec3 origin = vec3_add_scaled(from, heading->direction, start);
    RaySegment segment = {{*heading, origin}, heading_permute(heading, origin), start, ray_reach(end - start)};
    return segment;
}

DEVICE bool leaf_blocks(const RayTree *tree, int32_t leaf, const RayHeading *heading, Vec3 permuted_origin, float reach)
{
    bool blocks = false;
    UNROLL
    for (int i = 0; i < RAY_LEAF_TRIANGLES; i++) {
        RayTriangle permuted = triangle_permute(ray_tree_leaf(tree, leaf) + i, heading);
        ShearedTriangle sheared = triangle_shear(&permuted, heading, permuted_origin);
        blocks |= sheared_blocks(&sheared, heading, reach); /* false for padding, whose corners are NaN */
    }
    return blocks;
}

/* The leaves whose boxes hold a point, followed by zeros. */
typedef struct {
    int32_t leaves[MOST_NEARBY_LEAVES];
} NearbyLeaves;

DEVICE bool is_among(const NearbyLeaves *nearby, int32_t leaf)
{
    int found = 0;
    for (int i = 0; i < MOST_NEARBY_LEAVES; i++)
        found |= nearby->leaves[i] == leaf;
    return found;
}

/* Lists as many as there is room for, and returns how many that is. */
DEVICE int trace_nearby_leaves(const RayTree *tree, Vec3 point, NearbyLeaves *nearby)
{
    Ray ray = {heading_of(vec3(1, 1, 1)), point}; /* of no length, so any direction will do */
    RaySlabs slabs = slabs_of(&ray);
    int32_t stack[TRACE_STACK_SIZE], count = 0;
    stack[0] = 0;
    for (int depth = 1; depth > 0 && count < MOST_NEARBY_LEAVES;) {
        int32_t top = stack[--depth];
        if (top < 0) {
            nearby->leaves[count++] = top;
            continue;
        }
        const RayNode *node = ray_tree_node(tree, top);
        EntryDistances entries;
        uint32_t met = node_test(node, &slabs, 0, &entries);
        FOR_EACH_CHILD (child, met)
            stack[depth++] = node->children.at[child];
    }
    return count;
}

/* Returns a leaf that the segment hits, or NO_NODE. `skip`, which may be NULL, has leaves that it is known to miss.
 * A leaf waits while the walk takes another step, so that more of a warp tests leaves at once (Aila and Laine 2009). */
DEVICE int32_t trace_any_hit(const RayTree *tree, const RaySegment *segment, const NearbyLeaves *skip)
{
    RaySlabs slabs = slabs_of(&segment->ray);
    int32_t stack[TRACE_STACK_SIZE];
    stack[0] = NO_NODE;
    for (int32_t top = 0, depth = 1; top != NO_NODE;) {
        int32_t leaf = NO_NODE;
        UNROLL
        for (int step = 0; step < 2; step++) {
            if (top >= 0) {
                const RayNode *node = ray_tree_node(tree, top);
                NodeChildren children = node->children;
                EntryDistances entries;
                uint32_t met = node_test(node, &slabs, segment->reach, &entries);
                top = stack[--depth];
                FOR_EACH_CHILD (child, met) {
                    stack[depth++] = top;
                    top = children.at[child];
                }
            }
            if (top < 0 && top != NO_NODE && leaf == NO_NODE) {
                leaf = top;
                top = stack[--depth];
            }
        }
        if (leaf != NO_NODE && !(skip && is_among(skip, leaf)) &&
            leaf_blocks(tree, leaf, &segment->ray.heading, segment->permuted_origin, segment->reach))
            return leaf;
    }
    return NO_NODE;
}
