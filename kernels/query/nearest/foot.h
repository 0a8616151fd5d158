/* The closest point on one primitive, in float64. */
#pragma once

#include "kernels/query/nearest/walk.h"

typedef struct {
    DVec3 at;
    DVec3 weights; /* of the sorted corners */
} Foot;

/* How far along the edge its closest point is, from 0 to 1. */
DEVICE double edge_share(DVec3 start, DVec3 end, DVec3 point)
{
    DVec3 edge = dvec3_sub(end, start);
    double along = dvec3_dot(edge, dvec3_sub(point, start)), length = dvec3_dot(edge, edge);
    return along <= 0 ? 0 : along >= length ? 1 : along / length;
}

DEVICE Foot edge_foot(DVec3 start, DVec3 end, DVec3 point)
{
    double share = edge_share(start, end, point);
    Foot foot = {dvec3_add_scaled(start, dvec3_sub(end, start), share), dvec3(1 - share, share, 0)};
    return foot;
}

/* Compares squared distances by their difference, which stays exact when the point is far away. */
DEVICE bool is_nearer(DVec3 a, DVec3 b, DVec3 point)
{
    return dvec3_dot(dvec3_sub(a, b), dvec3_add(dvec3_sub(a, point), dvec3_sub(b, point))) < 0;
}

DEVICE Foot triangle_foot(DVec3 a, DVec3 b, DVec3 c, DVec3 point)
{
    DVec3 ab = dvec3_sub(b, a), ac = dvec3_sub(c, a), from_a = dvec3_sub(point, a), normal = dvec3_cross(ab, ac);
    double area = dvec3_dot(normal, normal);
    double of_b = dvec3_dot(normal, dvec3_cross(from_a, ac)), of_c = dvec3_dot(normal, dvec3_cross(ab, from_a));
    if (of_b > 0 && of_c > 0 && of_b + of_c < area && area > 1e-20 * dvec3_dot(ab, ab) * dvec3_dot(ac, ac)) {
        DVec3 weights = dvec3((area - of_b - of_c) / area, of_b / area, of_c / area);
        Foot inside = {dvec3_add_scaled(dvec3_add_scaled(a, ab, weights.y), ac, weights.z), weights};
        return inside;
    }
    Foot foot = edge_foot(a, b, point), second = edge_foot(a, c, point), third = edge_foot(b, c, point);
    second.weights = dvec3(second.weights.x, 0, second.weights.y);
    third.weights = dvec3(0, third.weights.x, third.weights.y);
    foot = is_nearer(second.at, foot.at, point) ? second : foot;
    return is_nearer(third.at, foot.at, point) ? third : foot;
}

DEVICE Foot primitive_foot(const Primitive *primitive, int corners, DVec3 point)
{
    DVec3 a = dvec3_from(primitive->a.at), b = dvec3_from(primitive->b.at);
    return corners == 3 ? triangle_foot(a, b, dvec3_from(primitive->c.at), point) : edge_foot(a, b, point);
}

/* Not of unit length, and zero if the primitive has no extent. A segment's is in the plane, to its right. */
DEVICE DVec3 primitive_normal(const Primitive *primitive, int corners)
{
    DVec3 a = dvec3_from(primitive->a.at), edge = dvec3_sub(dvec3_from(primitive->b.at), a);
    DVec3 other = corners == 3 ? dvec3_sub(dvec3_from(primitive->c.at), a) : dvec3(0, 0, 1);
    return dvec3_scale(dvec3_cross(edge, other), primitive->b.tag & CORNERS_FLIPPED ? -1 : 1);
}
