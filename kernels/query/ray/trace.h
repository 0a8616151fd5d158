/* The nearest hit of a ray. Nodes and leaves take turns in one loop: with a loop for each, a warp's threads would
 * mostly wait for one another. */
#pragma once

#include "kernels/query/ray/node_test.h"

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

DEVICE Hit leaf_nearest(const RayTree *tree, int32_t first, const RayHeading *heading, Vec3 permuted_origin, Hit hit)
{
    UNROLL
    for (int i = 0; i < RAY_LEAF_TRIANGLES; i++) {
        RayTriangle permuted = triangle_permute(&tree->triangles[(uint32_t)first + i], heading);
        hit = triangle_test(&permuted, heading, permuted_origin, hit);
    }
    return hit;
}

typedef struct __attribute__((aligned(8))) {
    int32_t node;
    uint32_t children; /* still to visit */
} Pending;

/* The nearest hit from 0 to `reach`. A node is tested anew when the walk returns to it, since the hit may have moved.
 */
DEVICE Hit trace_nearest(const RayTree *tree, const Ray *ray, float reach)
{
    Slabs slabs = slabs_of(ray);
    Vec3 permuted_origin = heading_permute(&ray->heading, ray->origin);
    Hit hit = hit_of(reach, NO_HIT);
    Pending stack[RAY_TREE_MOST_DEPTH], at = {0, ALL_CHILDREN};
    for (int depth = 0;;) {
        const RayNode *node = ray_tree_node(tree, at.node);
        Entries entries;
        at.children &= node_test(node, &slabs, hit_distance(hit), &entries);
        if (at.children) {
            int nearest = nearest_child(&entries, at.children);
            at.children ^= 1u << nearest;
            if (at.children)
                stack[depth++] = at;
            at.node = node->children.at[nearest];
            at.children = at.node >= 0 ? ALL_CHILDREN : 0;
        }
        if (at.node < 0)
            hit = leaf_nearest(tree, ~at.node, &ray->heading, permuted_origin, hit);
        if (!at.children && depth == 0)
            return hit;
        if (!at.children)
            at = stack[--depth];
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
DEVICE float ray_reach(float length)
{
    return min_f(length, (float)(4 * TREE_RADIUS));
}
