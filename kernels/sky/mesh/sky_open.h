/* Which of a batch's rays are open. Any hit blocks a ray, and there are three steps to finding one:
 *
 * 1. Cones. Every ray would test the leaves around its origin, and those block most of the rays that are blocked. So
 *    each of their triangles becomes the cone in which the observer sees it, and a direction takes three dot products.
 * 2. On a GPU, the remaining rays of 32 sites go through the tree as packets, one direction at a time.
 * 3. Those that are still undecided go through it one by one.
 *
 * A cone's tolerances cover the rounding both here and in the triangle test, and closer calls are left to that test.
 * So a ray's answer does not depend on which step gives it. */
#pragma once

#include "kernels/math/quick.h"
#include "kernels/sky/mesh/sky.h"

/* A bit for each of a batch's rays. Those in neither set surely miss the leaves that were tested. */
typedef struct {
    uint32_t blocked, unsure;
} ConeResults;

/* `sides` are the inward normals of its three planes, divided by their tolerances. A direction is surely inside if its
 * products with all of them are above 1, and surely outside if one is below -1. */
typedef struct {
    Vec3 sides[3];
    bool is_reliable;  /* the origin is clear of the triangle's plane */
    bool within_reach; /* the whole triangle lies between the rays' start and end */
} Cone;

DEVICE Cone cone_of(const RayTriangle *triangle, Vec3 origin, float blind_distance, float max_distance)
{
    Vec3 corners[3];
    float lengths[3];
    UNROLL
    for (int k = 0; k < 3; k++) {
        corners[k] = vec3_sub(triangle_corner(triangle, k), origin);
        lengths[k] = quick_root(vec3_dot(corners[k], corners[k])) + blind_distance + 1e-9f;
    }
    /* A ray that starts a little way along has its origin rounded. */
    float shift = blind_distance > 0 ? 0x1p-23f * (quick_root(vec3_dot(origin, origin)) + blind_distance) : 0;
    Cone cone;
    UNROLL
    for (int k = 0; k < 3; k++)
        cone.sides[k] = vec3_cross(corners[(k + 1) % 3], corners[(k + 2) % 3]);
    Vec3 normal = vec3_add(vec3_add(cone.sides[0], cone.sides[1]), cone.sides[2]);
    float volume = vec3_dot(corners[0], cone.sides[0]), area = quick_root(vec3_dot(normal, normal));
    float clearance = fabsf(volume) - 0x1p-17f * lengths[0] * lengths[1] * lengths[2] - shift * area;
    cone.is_reliable = clearance > 0 || triangle_face(triangle) < 0;
    cone.within_reach = clearance > 1.001f * blind_distance * area &&
                        1.001f * max_f(lengths[0], max_f(lengths[1], lengths[2])) < max_distance;
    UNROLL
    for (int k = 0; k < 3; k++) {
        float one = lengths[(k + 1) % 3], other = lengths[(k + 2) % 3];
        float tolerance = 0x1p-19f * one * other + shift * (one + other);
        cone.sides[k] = vec3_scale(cone.sides[k], copysignf(quick_inverse(tolerance), volume));
    }
    return cone;
}

/* The least of those products; NaN for the padding after the last triangle. */
DEVICE float cone_depth(const Cone *cone, Vec3 direction)
{
    return min_f(vec3_dot(cone->sides[0], direction),
                 min_f(vec3_dot(cone->sides[1], direction), vec3_dot(cone->sides[2], direction)));
}

/* Tests all of a batch's rays against the cones of a leaf's two triangles. */
DEVICE void test_cones(const MeshSkyArgs *args, const Batch *batch, const MeshObserver *observer, int32_t leaf,
                       ConeResults *results)
{
    const RayTriangle *triangles = ray_tree_leaf(&args->tree, leaf);
    RayTriangle first = triangles[0], second = triangles[1];
    Cone one = cone_of(&first, observer->origin, observer->blind_distance, args->max_distance);
    Cone other = cone_of(&second, observer->origin, observer->blind_distance, args->max_distance);
    uint32_t inside = 0, not_outside = 0;
    for (int number = 0; number < batch->fan_count; number++) {
        Fan fan = args->fans[batch->first_fan + number];
        uint32_t fan_inside = 0, fan_not_outside = 0;
#ifdef __CUDACC__
        UNROLL
#else
#pragma omp simd reduction(| : fan_inside, fan_not_outside)
#endif
        for (int i = 0; i < FAN_RAYS; i++) {
            Vec3 direction = vec3(fan.x[i], fan.y[i], fan.z[i]);
            float depth = max_f(cone_depth(&other, direction), cone_depth(&one, direction));
            fan_inside |= (uint32_t)(depth > 1) << i;
            fan_not_outside |= (uint32_t)(depth >= -1) << i;
        }
        inside |= fan_inside << FAN_RAYS * number;
        not_outside |= fan_not_outside << FAN_RAYS * number;
    }
    results->blocked |= one.within_reach && other.within_reach ? inside : 0;
    results->unsure |= one.is_reliable && other.is_reliable ? not_outside : UINT32_MAX;
}

/* Returns those of `rays` that are blocked. The ones in `skip_nearby` are known to miss the leaves in `nearby`. */
DEVICE uint32_t trace_one_by_one(const MeshSkyArgs *args, const Batch *batch, const MeshObserver *observer,
                                 uint32_t rays, const NearbyLeaves *nearby, uint32_t skip_nearby)
{
    uint32_t blocked = 0;
    int32_t leaf = NO_NODE; /* the one that blocked the ray before is tried first */
    for (int i = 0; i < batch->count; i++) {
        RaySegment segment;
        if (!(rays >> i & 1) || !observer_ray(args, observer, batch->first + i, &segment))
            continue;
        if (leaf == NO_NODE ||
            !leaf_blocks(&args->tree, leaf, &segment.ray.heading, segment.permuted_origin, segment.reach))
            leaf = trace_any_hit(&args->tree, &segment, skip_nearby >> i & 1 ? nearby : NULL);
        blocked |= (uint32_t)(leaf != NO_NODE) << i;
    }
    return blocked;
}
