/* The leaves around an eye would be tested by every ray from it, and stop most of those that are stopped. So each of
 * their triangles is made into the cone in which the eye sees it, and all directions are tried against that. The
 * tolerances cover the rounding both here and in the tracer's test, so a sure verdict is the tracer's too. */
#pragma once

#include "kernels/math/quick.h"
#include "kernels/sky/mesh/sky_observer.h"

enum { MOST_NEARBY_LEAVES = 8 };

/* Bits for some rays. Those in neither set surely miss. */
typedef struct {
    uint32_t blocked, doubtful;
} Verdict;

/* A direction is surely inside if its products with all the sides are above 1, and outside if one is below -1. */
typedef struct {
    Vec3 sides[3];
    bool is_sure;      /* the eye is clear of the triangle's plane */
    bool within_reach; /* all of it, from the blind distance to the greatest */
} Cone;

DEVICE Cone cone_of(const RayTriangle *triangle, Vec3 eye, float blind_distance, float max_distance)
{
    Vec3 corners[3];
    float lengths[3];
    UNROLL
    for (int k = 0; k < 3; k++) {
        corners[k] = vec3_sub(triangle_corner(triangle, k), eye);
        lengths[k] = quick_root(vec3_dot(corners[k], corners[k])) + blind_distance + 1e-9f;
    }
    /* A ray that starts a little way along has its origin rounded. */
    float shift = blind_distance > 0 ? 0x1p-23f * (quick_root(vec3_dot(eye, eye)) + blind_distance) : 0;
    Cone cone;
    UNROLL
    for (int k = 0; k < 3; k++)
        cone.sides[k] = vec3_cross(corners[(k + 1) % 3], corners[(k + 2) % 3]);
    Vec3 normal = vec3_add(vec3_add(cone.sides[0], cone.sides[1]), cone.sides[2]);
    float volume = vec3_dot(corners[0], cone.sides[0]), area = quick_root(vec3_dot(normal, normal));
    float clearance = fabsf(volume) - 0x1p-17f * lengths[0] * lengths[1] * lengths[2] - shift * area;
    cone.is_sure = clearance > 0 || triangle_face(triangle) < 0;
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

/* NaN for the padding after the last triangle. */
DEVICE float cone_depth(const Cone *cone, Vec3 direction)
{
    return min_f(vec3_dot(cone->sides[0], direction),
                 min_f(vec3_dot(cone->sides[1], direction), vec3_dot(cone->sides[2], direction)));
}

/* Adds a leaf to the verdict on a batch's rays. */
DEVICE void judge_leaf(const SkyArgs *args, const Batch *batch, const MeshObserver *observer, int32_t leaf,
                       Verdict *verdict)
{
    const RayTriangle *triangles = &args->tree.triangles[(uint32_t)~leaf];
    RayTriangle first = triangles[0], second = triangles[1];
    Cone one = cone_of(&first, observer->eye, observer->blind_distance, args->max_distance);
    Cone other = cone_of(&second, observer->eye, observer->blind_distance, args->max_distance);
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
    verdict->blocked |= one.within_reach && other.within_reach ? inside : 0;
    verdict->doubtful |= one.is_sure && other.is_sure ? not_outside : UINT32_MAX;
}
