/* Squared distances to one primitive, in float32. Every sum is spelled out with fmaf, so an edge gives the same bits in
 * each triangle that has it. */
#pragma once

#include "kernels/math/quick.h"
#include "kernels/query/nearest/walk.h"

typedef struct {
    float squared;
    int between; /* the foot of the perpendicular is between the ends */
} EdgeDistance;

/* `from_start` and `from_end` lead from the edge's ends to the point. */
DEVICE EdgeDistance edge_distance(Vec3 edge, Vec3 from_start, Vec3 from_end)
{
    float along = vec3_dot(edge, from_start), length = vec3_dot(edge, edge);
    Vec3 gap = vec3_add_scaled(from_start, edge, -clamp_f(along * quick_inverse(length + 1e-36f), 0, 1));
    float squared = vec3_dot(gap, gap), to_end = vec3_dot(from_end, from_end);
    EdgeDistance distance = {along < length ? squared : to_end, (along > 0) & (along < length)};
    return distance;
}

/* a·b - c·d without cancellation (Kahan). */
DEVICE float product_difference(float a, float b, float c, float d)
{
    float rounded = multiply_unfused(c, d);
    return fmaf(a, b, -rounded) + fmaf(-c, d, rounded);
}

/* Its direction is right even for a sliver. */
DEVICE Vec3 cross_exactly(Vec3 a, Vec3 b)
{
    return vec3(product_difference(a.y, b.z, a.z, b.y), product_difference(a.z, b.x, a.x, b.z),
                product_difference(a.x, b.y, a.y, b.x));
}

/* The least of the edges' distances, or the plane's if the point is over the interior. Past a sliver's tip, rounding
 * may put a point inside all three edges; but a point that is truly inside is also between the ends of two. */
DEVICE float triangle_distance_squared(Vec3 a, Vec3 b, Vec3 c, Vec3 point)
{
    Vec3 ab = vec3_sub(b, a), ac = vec3_sub(c, a), bc = vec3_sub(c, b);
    Vec3 from_a = vec3_sub(point, a), from_b = vec3_sub(point, b), from_c = vec3_sub(point, c);
    EdgeDistance first = edge_distance(ab, from_a, from_b), second = edge_distance(ac, from_a, from_c);
    EdgeDistance third = edge_distance(bc, from_b, from_c);
    float squared = min_f(first.squared, min_f(second.squared, third.squared));

    Vec3 normal = cross_exactly(ab, ac);
    Vec3 sideways = add_cross(vec3(-0.0f, -0.0f, -0.0f), from_a, normal);
    float height = vec3_dot(normal, from_a), area = vec3_dot(normal, normal);
    float inside = min_f(vec3_dot(sideways, ab), min_f(-vec3_dot(sideways, ac), vec3_dot(sideways, bc) + area));
    int between_two = (first.between & second.between) | (third.between & (first.between | second.between));
    bool over = (inside > 0) & (area > 1e-32f) & between_two;
    return min_f(over ? height * (height * quick_inverse(area)) : INFINITY, squared);
}

DEVICE float primitive_distance_squared(const Primitive *primitive, int corners, Vec3 point)
{
    Vec3 a = primitive->a.at, b = primitive->b.at, from_a = vec3_sub(point, a);
    if (corners == 1)
        return vec3_dot(from_a, from_a);
    if (corners == 2)
        return edge_distance(vec3_sub(b, a), from_a, vec3_sub(point, b)).squared;
    return triangle_distance_squared(a, b, primitive->c.at, point);
}
