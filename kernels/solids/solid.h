/* A mesh as winding numbers need it: distinct triangles in a tree, and the edges where they do not close up. */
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
