/* A mesh as winding numbers need it: its distinct triangles in a BVH, and its boundary.
 *
 * The generalised winding number at a point is the signed solid angle of the mesh, over 4π (Jacobson et al. 2013).
 * Faces at the same coordinates merge into one weighted triangle. Edges merge likewise, and those that do not cancel
 * are the boundary, whether or not the mesh was welded. With a short boundary, crossings.h gives the exact number; with
 * a long one, dipoles.h approximates it. */
#pragma once

#include "kernels/bvh/build.h"

/* `weight` counts the copies, and reversed ones against them. */
typedef struct {
    Vec3 a, b, c;
    int32_t weight;
} __attribute__((aligned(8))) SolidTriangle;

typedef struct {
    Vec3 from, to;
    int32_t weight;
} SolidEdge;

/* Beyond these, the boundary costs more than dipoles do: when each site visits it, and when a row's cells share visits.
 */
enum { SOLID_FEW_EDGES = 256, SOLID_MOST_EDGES = 1024 };

typedef struct Solid {
    Bvh bvh;                  /* without `order` */
    SolidTriangle *triangles; /* in the tree's order */
    SolidEdge *boundary;      /* NULL if it has over SOLID_MOST_EDGES */
    uint32_t boundary_count;
    int thinnest_axis;
} Solid;

/* Rounds to a lattice far finer than the stated accuracy. That closes seams which are open only by rounding, such as
 * sin 2π against 0. */
PORTABLE Vec3 solid_snap(Vec3 point)
{
    const float steps = 0x1p28f;
    return vec3(rintf(point.x * steps) / steps + 0.0f, rintf(point.y * steps) / steps + 0.0f,
                rintf(point.z * steps) / steps + 0.0f); /* adding 0 makes -0 positive */
}

Status solid_build(Compute *compute, const Shape *shape, Solid *solid);

size_t solid_bytes(int64_t faces);
size_t solid_build_bytes(int64_t faces); /* the most held while building, that included */

/* Winding per radian of half a solid angle. */
#define WINDING_PER_HALF_ANGLE ((float)(0.5 / PI))

/* atan2f for a `rise` that is not negative, as exact but several times faster: a least-squares fit on [0, 1]. */
PORTABLE float half_angle(float rise, float run)
{
    const float fit[] = {0.00289471414f, -0.0162628432f, 0.0430388686f,
                         -0.0753735653f, 0.10658923f,    -0.142092225f,
                         0.199935421f,   -0.333331424f,  1};
    float across = fabsf(run), ratio = min_f(rise, across) / max_f(max_f(rise, across), 1e-37f), sum = fit[0];
    UNROLL
    for (int i = 1; i < (int)(sizeof fit / sizeof *fit); i++)
        sum = fmaf(sum, ratio * ratio, fit[i]);
    float angle = rise > across ? (float)(PI / 2) - sum * ratio : sum * ratio;
    return run < 0 ? (float)PI - angle : angle;
}
