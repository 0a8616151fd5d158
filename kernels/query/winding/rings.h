/* The winding number of closed rings in the plane: the signed count of the segments that cross the ray from a point
 * along +x. It goes by coordinates alone, so the segments need not share vertices. */
#pragma once

#include "kernels/query/nearest/traversal.h"

/* A BoxDistance: 0 if the ray may meet the box, and else 1. */
DEVICE float box_misses_ray(const Obb *obb, uint32_t number, const void *query)
{
    Vec3 from_centre = vec3_sub(*(const Vec3 *)query, obb->centre);
    return fabsf(from_centre.y) > obb_extent(obb, vec3(0, 1, 0)) || from_centre.x > obb_extent(obb, vec3(1, 0, 0));
}

/* How often closed rings in the plane wind around a point, anticlockwise. */
DEVICE int rings_winding(const NearestTree *tree, DVec3 given)
{
    /* Both tests of a segment must see the same point. */
    DVec3 rounded = dvec3(round_to_float(given.x), round_to_float(given.y), 0);
    Vec3 point = vec3_from(rounded);
    int winding = 0;
    FOR_EACH_LEAF (position, tree, box_misses_ray, &point, 0)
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
