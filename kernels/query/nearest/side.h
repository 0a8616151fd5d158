/* Which side of a mesh or a flat polyline a point is on. Both ways go by position alone, so they need no welding. */
#pragma once

#include "kernels/query/nearest/search.h"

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

/* The angle-weighted sum of the normals of all that meets at a point (Bærentzen and Aanæs 2005). If the point is inside
 * an edge that faces share exactly, they alone count: slivers beside them would seem to meet there too. */
DEVICE DVec3 normal_around(const NearestTree *tree, Vec3 point, Vec3 edge_start, Vec3 edge_end)
{
    const float limit = MEETING_DISTANCE * MEETING_DISTANCE;
    bool in_edge = tree->corners == 3 && !meets(vec3_sub(point, edge_start)) && !meets(vec3_sub(point, edge_end));
    DVec3 of_all = dvec3(0, 0, 0), of_sharers = dvec3(0, 0, 0);
    int sharers = 0;
    WALK(walk, tree);
    for (uint32_t position; walk_next(&walk, measure_squared, &point, limit, &position);)
        FOR_EACH_IN_LEAF (primitive, position, tree, tree->corners) {
            if (primitive_distance_squared(&primitive, tree->corners, point) > limit)
                continue;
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

/* The normal that tells the sides apart at a foot: the primitive's own, unless the foot is at its border. */
DEVICE DVec3 pseudonormal(const NearestTree *tree, const Primitive *primitive, const Foot *foot)
{
    DVec3 normal = primitive_normal(primitive, tree->corners), weights = foot->weights;
    double least = fmin(fmin(weights.x, weights.y), tree->corners == 3 ? weights.z : 1);
    if (least * dvec3_length(normal) > MEETING_DISTANCE * (tree->corners == 3 ? longest_edge(primitive) : 1))
        return normal;
    Vec3 start = weights.x == least ? primitive->b.at : primitive->a.at;
    Vec3 end = weights.x == least || weights.y == least ? primitive->c.at : primitive->b.at;
    DVec3 around = normal_around(tree, vec3_from(foot->at), start, end);
    return dvec3_dot(around, around) > 0 ? around : normal;
}

/* Zero if the box may meet the ray from the point along +x. */
DEVICE float measure_off_ray(const Bound *bound, uint32_t side, const void *query)
{
    Vec3 from_centre = vec3_sub(*(const Vec3 *)query, bound->centre);
    return fabsf(from_centre.y) > bound_reach(bound, vec3(0, 1, 0)) ||
           from_centre.x > bound_reach(bound, vec3(1, 0, 0));
}

/* How often closed rings in the plane wind around a point, anticlockwise. */
DEVICE int rings_winding(const NearestTree *tree, DVec3 given)
{
    /* Both tests of a segment must see the same point. */
    DVec3 rounded = dvec3(round_to_float(given.x), round_to_float(given.y), 0);
    Vec3 point = vec3_from(rounded);
    int winding = 0;
    WALK(walk, tree);
    for (uint32_t position; walk_next(&walk, measure_off_ray, &point, 0, &position);)
        FOR_EACH_IN_LEAF (segment, position, tree, 2) {
            bool rises = segment.b.at.y > point.y;
            if (rises == (segment.a.at.y > point.y))
                continue;
            DVec3 a = dvec3_from(segment.a.at);
            double turn = dvec3_cross(dvec3_sub(dvec3_from(segment.b.at), a), dvec3_sub(rounded, a)).z;
            if (rises ? turn > 0 : turn < 0)
                winding += rises == !(segment.b.tag & CORNERS_FLIPPED) ? 1 : -1;
        }
    return winding;
}
