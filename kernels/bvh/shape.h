/* The triangles, segments or points of an object, on the device, in float32 within [-1, 1]³. Only a cloud's stray
 * points lie outside that. */
#pragma once

#include "kernels/math/affine.h"

typedef struct {
    const Vec3 *vertices;
    const int32_t *indices; /* [count, corners]; NULL for points */
    int64_t vertex_count, count;
    int corners; /* of each primitive: 3, 2 or 1 */
} Shape;

/* Beyond 1e8 even float64 cannot tell primitives apart, so a point is moved in, keeping its direction. */
PORTABLE DVec3 clamp_far_point(DVec3 point)
{
    const double most = 1e8;
    if (fabs(point.x) <= most && fabs(point.y) <= most && fabs(point.z) <= most)
        return point;
    return dvec3_scale(point, most / fmax(fabs(point.x), fmax(fabs(point.y), fabs(point.z))));
}

PORTABLE Vec3 shape_corner(const Shape *shape, int64_t primitive, int corner)
{
    return shape->vertices[shape->indices ? shape->indices[primitive * shape->corners + corner] : primitive];
}

/* Empty for a point that is not finite. */
PORTABLE Box shape_box(const Shape *shape, int64_t primitive)
{
    Vec3 first = shape_corner(shape, primitive, 0);
    Box box = {first, first};
    for (int corner = 1; corner < shape->corners; corner++)
        box = box_with(box, shape_corner(shape, primitive, corner));
    return vec3_is_finite(first) ? box : box_empty();
}

typedef struct {
    Positions given;
    Affine to_local;
    Vec3 *vertices;
} ShapeVerticesArgs;
KERNEL_DECLARE(shape_vertices, ShapeVerticesArgs);

typedef struct {
    Shape shape;
    Box *boxes;
} ShapeBoxesArgs;
KERNEL_DECLARE(shape_boxes, ShapeBoxesArgs);
