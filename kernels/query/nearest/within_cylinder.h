/* The points of a cloud within a cylinder, found by one thread. The order is the same on every run.
 *
 *     FOR_EACH_WITHIN_CYLINDER (point, position, tree, &cylinder)
 *         sum += cylinder_height(&cylinder, point.a.at);
 */
#pragma once

#include "kernels/query/nearest/traversal.h"

typedef struct {
    Vec3 centre, axis; /* the axis is of unit length */
    float radius, half_length;
} Cylinder;

DEVICE float cylinder_height(const Cylinder *cylinder, Vec3 point)
{
    return vec3_dot(vec3_sub(point, cylinder->centre), cylinder->axis);
}

DEVICE Vec3 from_axis(const Cylinder *cylinder, Vec3 point)
{
    return vec3_add_scaled(vec3_sub(point, cylinder->centre), cylinder->axis, -cylinder_height(cylinder, point));
}

DEVICE bool cylinder_holds(const Cylinder *cylinder, Vec3 point)
{
    Vec3 across = from_axis(cylinder, point);
    return vec3_dot(across, across) <= cylinder->radius * cylinder->radius &&
           fabsf(cylinder_height(cylinder, point)) <= cylinder->half_length;
}

/* A BoxDistance: the widest gap between the two, along the box's axes, the cylinder's, and the way from that to the
 * box. All of it is worked out in the box's own frame. */
DEVICE float gap_to_cylinder(const Obb *obb, uint32_t number, const void *query)
{
    const Cylinder *cylinder = (const Cylinder *)query;
    Vec3 centre = obb_to_local(obb, vec3_sub(cylinder->centre, obb->centre)), half = obb_half_size(obb);
    Vec3 axis = obb_to_local(obb, cylinder->axis), lean = vec3_abs(axis);
    float height = vec3_dot(centre, axis);
    Vec3 across = vec3_add_scaled(centre, axis, -height);
    float apart = vec3_length(across);
    float sideways = apart - vec3_dot(vec3_abs(across), half) / max_f(apart, 1e-30f) - cylinder->radius;
    float lengthways = fabsf(height) - vec3_dot(lean, half) - cylinder->half_length;
    Vec3 gaps = vec3_add_scaled(vec3_sub(vec3_abs(centre), half), lean, -cylinder->half_length);
    float by_faces = max_f(gaps.x, max_f(gaps.y, gaps.z)) - cylinder->radius;
    return max_f(max_f(sideways, lengthways), by_faces) - 2e-6f * (apart + fabsf(height));
}

#define FOR_EACH_WITHIN_CYLINDER(primitive, position, tree, cylinder) \
    FOR_EACH_LEAF (position, tree, gap_to_cylinder, cylinder, 0)      \
        FOR_EACH_IN_LEAF (primitive, position, tree, 1)               \
            if (cylinder_holds(cylinder, primitive.a.at))
