/* From a point to one triangle, segment or point, in two precisions.
 *
 * The searches compare squared distances in float32. These have no branches, so that they vectorise, and every sum is
 * spelled out with fmaf, so that an edge gives the same bits in each triangle that has it. The closest point itself is
 * computed in float64, usually only on the primitive that won. */
#pragma once

#include "kernels/math/quick.h"
#include "kernels/query/nearest/tree.h"

typedef struct {
    float squared;
    int between; /* the point projects between the ends */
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

/* A cross product whose direction is right even for a sliver. */
DEVICE Vec3 cross_exactly(Vec3 a, Vec3 b)
{
    return vec3(difference_of_products(a.y, b.z, a.z, b.y), difference_of_products(a.z, b.x, a.x, b.z),
                difference_of_products(a.x, b.y, a.y, b.x));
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

typedef struct {
    DVec3 at;
    DVec3 weights; /* barycentric, of the sorted corners */
} ClosestPoint;

/* How far along the edge its closest point is, from 0 to 1. */
DEVICE double edge_parameter(DVec3 start, DVec3 end, DVec3 point)
{
    DVec3 edge = dvec3_sub(end, start);
    double along = dvec3_dot(edge, dvec3_sub(point, start)), length = dvec3_dot(edge, edge);
    return along <= 0 ? 0 : along >= length ? 1 : along / length;
}

DEVICE ClosestPoint closest_on_edge(DVec3 start, DVec3 end, DVec3 point)
{
    double t = edge_parameter(start, end, point);
    ClosestPoint closest = {dvec3_add_scaled(start, dvec3_sub(end, start), t), dvec3(1 - t, t, 0)};
    return closest;
}

/* Compares squared distances by their difference, which stays exact when the point is far away. */
DEVICE bool is_nearer(DVec3 a, DVec3 b, DVec3 point)
{
    return dvec3_dot(dvec3_sub(a, b), dvec3_add(dvec3_sub(a, point), dvec3_sub(b, point))) < 0;
}

DEVICE ClosestPoint closest_on_triangle(DVec3 a, DVec3 b, DVec3 c, DVec3 point)
{
    DVec3 ab = dvec3_sub(b, a), ac = dvec3_sub(c, a), from_a = dvec3_sub(point, a), normal = dvec3_cross(ab, ac);
    double area = dvec3_dot(normal, normal);
    double of_b = dvec3_dot(normal, dvec3_cross(from_a, ac)), of_c = dvec3_dot(normal, dvec3_cross(ab, from_a));
    if (of_b > 0 && of_c > 0 && of_b + of_c < area && area > 1e-20 * dvec3_dot(ab, ab) * dvec3_dot(ac, ac)) {
        DVec3 weights = dvec3((area - of_b - of_c) / area, of_b / area, of_c / area);
        ClosestPoint inside = {dvec3_add_scaled(dvec3_add_scaled(a, ab, weights.y), ac, weights.z), weights};
        return inside;
    }
    ClosestPoint closest = closest_on_edge(a, b, point), second = closest_on_edge(a, c, point),
                 third = closest_on_edge(b, c, point);
    second.weights = dvec3(second.weights.x, 0, second.weights.y);
    third.weights = dvec3(0, third.weights.x, third.weights.y);
    closest = is_nearer(second.at, closest.at, point) ? second : closest;
    return is_nearer(third.at, closest.at, point) ? third : closest;
}

DEVICE ClosestPoint closest_on_primitive(const Primitive *primitive, int corners, DVec3 point)
{
    DVec3 a = dvec3_from(primitive->a.at), b = dvec3_from(primitive->b.at);
    return corners == 3 ? closest_on_triangle(a, b, dvec3_from(primitive->c.at), point) : closest_on_edge(a, b, point);
}

/* Not of unit length, and zero if the primitive has no extent. A segment's is in the plane, to its right. */
DEVICE DVec3 primitive_normal(const Primitive *primitive, int corners)
{
    DVec3 a = dvec3_from(primitive->a.at), edge = dvec3_sub(dvec3_from(primitive->b.at), a);
    DVec3 other = corners == 3 ? dvec3_sub(dvec3_from(primitive->c.at), a) : dvec3(0, 0, 1);
    return dvec3_scale(dvec3_cross(edge, other), primitive->b.tag & CORNERS_FLIPPED ? -1 : 1);
}
