/* The normal that tells which side of a mesh or a flat polyline a point is on. Inside a face it is the face's normal.
 * At an edge or a vertex it is the sum of the normals of the faces that meet there, each weighted by its angle
 * (Bærentzen and Aanæs 2005). Those faces are found by a search within a tiny radius, so the mesh need not be welded.
 */
#pragma once

#include "kernels/query/nearest/within_radius.h"

/* Primitives this near to a point count as meeting there: a few roundings of a local coordinate. */
#define MEETING_DISTANCE 3e-7f

DEVICE double longest_edge(const Primitive *triangle)
{
    Vec3 ab = vec3_sub(triangle->b.at, triangle->a.at), ac = vec3_sub(triangle->c.at, triangle->a.at);
    Vec3 bc = vec3_sub(triangle->c.at, triangle->b.at);
    return sqrtf(max_f(vec3_dot(ab, ab), max_f(vec3_dot(ac, ac), vec3_dot(bc, bc))));
}

DEVICE bool meets(Vec3 gap)
{
    return vec3_dot(gap, gap) <= MEETING_DISTANCE * MEETING_DISTANCE;
}

/* The angle that a triangle takes up around a point of it. `area` is twice its own. */
DEVICE float angle_around(const Primitive *triangle, float area, Vec3 point)
{
    Vec3 a = triangle->a.at, b = triangle->b.at, c = triangle->c.at;
    Vec3 ab = vec3_sub(b, a), ac = vec3_sub(c, a), bc = vec3_sub(c, b);
    Vec3 from_a = vec3_sub(point, a), from_b = vec3_sub(point, b), from_c = vec3_sub(point, c);
    if (meets(from_a) || meets(from_b) || meets(from_c))
        return atan2f(area, meets(from_a) ? vec3_dot(ab, ac) : meets(from_b) ? -vec3_dot(ab, bc) : vec3_dot(ac, bc));
    float to_edge = min_f(edge_distance(ab, from_a, from_b).squared,
                          min_f(edge_distance(ac, from_a, from_c).squared, edge_distance(bc, from_b, from_c).squared));
    return (float)(to_edge <= MEETING_DISTANCE * MEETING_DISTANCE ? PI : 2 * PI);
}

/* A triangle with no width has no direction to add. */
DEVICE DVec3 weighted_normal(const Primitive *primitive, int corners, Vec3 point)
{
    DVec3 normal = primitive_normal(primitive, corners);
    if (corners == 2)
        return dvec3_unit(normal);
    double area = dvec3_length(normal);
    bool has_width = area > MEETING_DISTANCE / 4 * longest_edge(primitive);
    return dvec3_scale(normal, has_width ? angle_around(primitive, (float)area, point) / area : 0);
}

DEVICE bool has_corner(const Primitive *triangle, Vec3 corner)
{
    return vec3_equal(triangle->a.at, corner) || vec3_equal(triangle->b.at, corner) ||
           vec3_equal(triangle->c.at, corner);
}

/* If the point is inside an edge that several faces share exactly, only those count: slivers beside them would seem to
 * meet there too. */
DEVICE DVec3 normal_around(const NearestTree *tree, Vec3 point, Vec3 edge_start, Vec3 edge_end)
{
    const float limit = MEETING_DISTANCE * MEETING_DISTANCE;
    bool in_edge = tree->corners == 3 && !meets(vec3_sub(point, edge_start)) && !meets(vec3_sub(point, edge_end));
    DVec3 of_all = dvec3(0, 0, 0), of_sharers = dvec3(0, 0, 0);
    int sharers = 0;
    FOR_EACH_WITHIN_RADIUS (primitive, position, tree, tree->corners, point, limit) {
        DVec3 normal = weighted_normal(&primitive, tree->corners, point);
        of_all = dvec3_add(of_all, normal);
        if (in_edge && has_corner(&primitive, edge_start) && has_corner(&primitive, edge_end) &&
            dvec3_dot(normal, normal) > 0) {
            of_sharers = dvec3_add(of_sharers, dvec3_unit(normal));
            sharers++;
        }
    }
    return sharers > 1 ? of_sharers : of_all;
}

DEVICE DVec3 pseudonormal(const NearestTree *tree, const Primitive *primitive, const ClosestPoint *closest)
{
    DVec3 normal = primitive_normal(primitive, tree->corners), weights = closest->weights;
    double least = fmin(fmin(weights.x, weights.y), tree->corners == 3 ? weights.z : 1);
    if (least * dvec3_length(normal) > MEETING_DISTANCE * (tree->corners == 3 ? longest_edge(primitive) : 1))
        return normal;
    Vec3 start = weights.x == least ? primitive->b.at : primitive->a.at;
    Vec3 end = weights.x == least || weights.y == least ? primitive->c.at : primitive->b.at;
    DVec3 around = normal_around(tree, vec3_from(closest->at), start, end);
    return dvec3_dot(around, around) > 0 ? around : normal;
}
