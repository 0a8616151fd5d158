/* A ray, and the watertight test of it against a triangle (Woop, Benthin and Wald 2013).
 *
 * The corners are moved into a frame in which the ray is the z axis. It hits if the point (0, 0) is on the same side of
 * all three edges. The signs of those tests are exact, so no ray passes between faces that share an edge. */
#pragma once

#include "kernels/math/vec3.h"

/* What depends on the direction alone. The ray's own frame has z along the direction's largest component, and is
 * sheared so that the ray is the z axis. */
typedef struct __attribute__((aligned(16))) {
    Vec3 direction, inverse;
    float shear_x, shear_y, scale_z;
    int32_t axis_x, axis_y, axis_z;
} RayHeading;

typedef struct {
    RayHeading heading;
    Vec3 origin;
} Ray;

/* One row for each axis, so that a ray permutes the axes by its choice of rows. */
typedef struct __attribute__((aligned(16))) {
    float corners[3];
    int32_t face; /* the same in every row */
} TriangleRow;

typedef struct {
    TriangleRow rows[3];
} RayTriangle;

/* The corners in the ray's frame. z is not yet scaled. */
typedef struct {
    float x[3], y[3], z[3];
} ShearedTriangle;

PORTABLE float finite_inverse(float value)
{
    return 1 / copysignf(max_f(fabsf(value), 1e-20f), value);
}

PORTABLE RayHeading heading_of(Vec3 direction)
{
    RayHeading heading;
    float x = fabsf(direction.x), y = fabsf(direction.y), z = fabsf(direction.z);
    heading.axis_z = z >= x && z >= y ? 2 : y >= x ? 1 : 0;
    heading.axis_x = heading.axis_z == 2 ? 0 : heading.axis_z + 1;
    heading.axis_y = 3 - heading.axis_z - heading.axis_x;
    heading.direction = direction;
    heading.inverse = vec3(finite_inverse(direction.x), finite_inverse(direction.y), finite_inverse(direction.z));
    heading.shear_x = -vec3_at(direction, heading.axis_x) / vec3_at(direction, heading.axis_z);
    heading.shear_y = -vec3_at(direction, heading.axis_y) / vec3_at(direction, heading.axis_z);
    heading.scale_z = vec3_at(heading.inverse, heading.axis_z);
    return heading;
}

/* A point along the ray's own axes, before the shear. */
PORTABLE Vec3 heading_permute(const RayHeading *heading, Vec3 point)
{
    return vec3(vec3_at(point, heading->axis_x), vec3_at(point, heading->axis_y), vec3_at(point, heading->axis_z));
}

/* A GPU reads the whole row in one load, even if its face goes unused. */
DEVICE TriangleRow triangle_row(const RayTriangle *triangle, int32_t axis)
{
#ifdef __CUDA_ARCH__
    const float4 row = __ldg((const float4 *)&triangle->rows[axis]);
    return {{row.x, row.y, row.z}, (int32_t)float_bits(row.w)};
#else
    return triangle->rows[axis];
#endif
}

DEVICE RayTriangle triangle_permute(const RayTriangle *triangle, const RayHeading *heading)
{
    RayTriangle permuted = {{triangle_row(triangle, heading->axis_x), triangle_row(triangle, heading->axis_y),
                             triangle_row(triangle, heading->axis_z)}};
    return permuted;
}

/* All rows have the same face. Using each keeps the compiler from splitting a row's load in two. */
DEVICE int32_t triangle_face(const RayTriangle *triangle)
{
    return triangle->rows[0].face & triangle->rows[1].face & triangle->rows[2].face;
}

/* A corner lands on the same spot whichever face it is part of, which is what makes the test watertight. */
DEVICE ShearedTriangle triangle_shear(const RayTriangle *permuted, const RayHeading *heading, Vec3 permuted_origin)
{
    TriangleRow x = permuted->rows[0], y = permuted->rows[1], z = permuted->rows[2];
    ShearedTriangle sheared;
    UNROLL
    for (int corner = 0; corner < 3; corner++) {
        sheared.z[corner] = z.corners[corner] - permuted_origin.z;
        sheared.x[corner] = fmaf(heading->shear_x, sheared.z[corner], x.corners[corner] - permuted_origin.x);
        sheared.y[corner] = fmaf(heading->shear_y, sheared.z[corner], y.corners[corner] - permuted_origin.y);
    }
    return sheared;
}

/* The corners' weights, not yet divided by their sum. */
DEVICE Vec3 sheared_weights(const ShearedTriangle *t)
{
    return vec3(difference_of_products(t->x[1], t->y[2], t->y[1], t->x[2]),
                difference_of_products(t->x[2], t->y[0], t->y[2], t->x[0]),
                difference_of_products(t->x[0], t->y[1], t->y[0], t->x[1]));
}

DEVICE bool weights_are_outside(Vec3 w)
{
    float least = min_f(w.x, min_f(w.y, w.z)), most = max_f(w.x, max_f(w.y, w.z));
    return (least < 0) & (most > 0);
}

DEVICE bool sheared_blocks(const ShearedTriangle *t, const RayHeading *heading, float reach)
{
    Vec3 w = sheared_weights(t);
    float sum = w.x + w.y + w.z, depth = vec3_dot(w, vec3(t->z[0], t->z[1], t->z[2]));
    float distance_times_sum = depth * copysignf(1, sum) * heading->scale_z;
    return !weights_are_outside(w) & (distance_times_sum >= 0) & (distance_times_sum <= reach * fabsf(sum)) &
           (sum != 0);
}

/* How far along the ray's line the triangle is; NaN if it is missed or seen edge on. Products of floats are exact in
 * float64, so it is as good as rounded once, and faces that meet where the ray does are tied. */
DEVICE float sheared_distance(const ShearedTriangle *t, const RayHeading *heading)
{
    if (weights_are_outside(sheared_weights(t)))
        return NAN;
    DVec3 w = dvec3((double)t->x[1] * t->y[2] - (double)t->y[1] * t->x[2],
                    (double)t->x[2] * t->y[0] - (double)t->y[2] * t->x[0],
                    (double)t->x[0] * t->y[1] - (double)t->y[0] * t->x[1]);
    return (float)(dvec3_dot(w, dvec3(t->z[0], t->z[1], t->z[2])) / (w.x + w.y + w.z)) * heading->scale_z;
}

DEVICE Vec3 triangle_corner(const RayTriangle *triangle, int corner)
{
    return vec3(triangle->rows[0].corners[corner], triangle->rows[1].corners[corner],
                triangle->rows[2].corners[corner]);
}

DEVICE Vec3 triangle_normal(const RayTriangle *triangle)
{
    DVec3 a = dvec3_from(triangle_corner(triangle, 0)), b = dvec3_from(triangle_corner(triangle, 1)),
          c = dvec3_from(triangle_corner(triangle, 2));
    return vec3_from(dvec3_unit(dvec3_cross(dvec3_sub(b, a), dvec3_sub(c, a))));
}

/* The barycentric coordinates of the hit, for a ray that is known to hit the triangle. */
DEVICE Vec3 triangle_weights(const RayTriangle *triangle, const Ray *ray)
{
    RayTriangle permuted = triangle_permute(triangle, &ray->heading);
    ShearedTriangle sheared = triangle_shear(&permuted, &ray->heading, heading_permute(&ray->heading, ray->origin));
    Vec3 w = sheared_weights(&sheared);
    float sum = w.x + w.y + w.z;
    return vec3(fabsf(w.x / sum), fabsf(w.y / sum), fabsf(w.z / sum));
}
