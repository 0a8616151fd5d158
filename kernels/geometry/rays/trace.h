/* Walking a ray through the tree. The stack has one entry for each level: a node, and the children still to visit. */
#pragma once

#include "kernels/geometry/rays/node_test.h"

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
DEVICE Hit triangle_test(const RayTriangle *permuted, const Heading *heading, Vec3 permuted_origin, Hit hit)
{
    ShearedTriangle sheared = triangle_shear(permuted, heading, permuted_origin);
    if (sheared_surely_missed(&sheared))
        return hit;
    float distance = sheared_distance(&sheared, heading);
    Hit own = hit_of(distance, (int32_t)(triangle_tag(permuted) & ~TRIANGLE_ENDS_LEAF));
    return distance >= 0 && own < hit ? own : hit;
}

typedef struct __attribute__((aligned(8))) {
    int32_t node;
    uint32_t children;
} Pending;

DEVICE void leaf_test(const RayTree *tree, int32_t triangle, const Heading *heading, Vec3 permuted_origin, Hit *hit)
{
    for (uint32_t tag = 0; !(tag & TRIANGLE_ENDS_LEAF); triangle++) {
        RayTriangle permuted = triangle_permute(&tree->triangles[triangle], heading);
        *hit = triangle_test(&permuted, heading, permuted_origin, *hit);
        tag = triangle_tag(&permuted);
    }
}

/* The nearest hit from 0 to `reach`. A node is tested anew when the walk returns to it, since the hit may have moved.
 */
DEVICE Hit trace_nearest(const RayTree *tree, const Ray *ray, float reach)
{
    Slabs slabs = slabs_of(ray);
    Vec3 permuted_origin = heading_permute(&ray->heading, ray->origin);
    Hit hit = hit_of(reach, NO_HIT);
    Pending stack[RAY_TREE_MOST_DEPTH], at = {0, ALL_CHILDREN};
    int depth = 0;
    for (;;) {
        while (at.node >= 0) {
            const RayNode *node = ray_tree_node(tree, at.node);
            int nearest;
            at.children = node_test(node, &slabs, hit_distance(hit), at.children, &nearest);
            if (at.children) {
                at.children ^= 1u << nearest;
                if (at.children)
                    stack[depth++] = at;
                at.node = node->children[nearest];
                at.children = ALL_CHILDREN;
            } else if (depth) {
                at = stack[--depth];
            } else {
                return hit;
            }
        }
        leaf_test(tree, ~at.node, &ray->heading, permuted_origin, &hit);
        if (!depth)
            return hit;
        at = stack[--depth];
    }
}

/* Takes one child off the top of a stack that is not empty. */
DEVICE int32_t pop_child(const RayTree *tree, Pending *stack, int *depth)
{
    Pending top = stack[*depth - 1];
    uint32_t rest = top.children & (top.children - 1);
    if (rest)
        stack[*depth - 1].children = rest;
    else
        --*depth;
    return ray_tree_node(tree, top.node)->children[lowest_child(top.children)];
}

/* Whether anything lies from 0 to `reach`. `*blocker` starts as NO_HIT, and remembers the leaf that last stopped a
 * ray, which is tried first. */
DEVICE bool trace_blocked(const RayTree *tree, const Ray *ray, float reach, int32_t *blocker)
{
    Vec3 permuted_origin = heading_permute(&ray->heading, ray->origin);
    Hit hit = hit_of(reach, NO_HIT);
    if (*blocker != NO_HIT) {
        leaf_test(tree, *blocker, &ray->heading, permuted_origin, &hit);
        if (hit_face(hit) != NO_HIT)
            return true;
    }
    Slabs slabs = slabs_of(ray);
    Pending stack[RAY_TREE_MOST_DEPTH];
    int depth = 0;
    for (int32_t at = 0;; at = pop_child(tree, stack, &depth)) {
        while (at >= 0) {
            const RayNode *node = ray_tree_node(tree, at);
            int nearest;
            uint32_t children = node_test(node, &slabs, reach, ALL_CHILDREN, &nearest);
            if (children) {
                Pending rest = {at, children ^ 1u << nearest};
                if (rest.children)
                    stack[depth++] = rest;
                at = node->children[nearest];
            } else if (depth) {
                at = pop_child(tree, stack, &depth);
            } else {
                return false;
            }
        }
        leaf_test(tree, ~at, &ray->heading, permuted_origin, &hit);
        if (hit_face(hit) != NO_HIT) {
            *blocker = ~at;
            return true;
        }
        if (!depth)
            return false;
    }
}

/* Nothing in the tree is farther than this from its centre. */
#define TREE_RADIUS 2.0

/* Where along it a ray should start, no sooner than `least`: from far off, float32 would blur the whole tree. */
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

/* As a finite float, so that it stops short of the boxes of absent children. */
DEVICE float ray_reach(double length)
{
    return min_f((float)length, (float)(4 * TREE_RADIUS));
}
