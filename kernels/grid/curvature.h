/* The gradient, and the curvature of a level surface, from the differences around a cell (Goldman 2005). */
#pragma once

#include "kernels/grid/derivatives.h"
#include "kernels/math/quick.h"
#include "kernels/math/vec3.h"

/* A cell's value, and its differences within its plane. The first differences span two cells. */
typedef struct {
    float f, x, y, xx, yy, xy;
} Planar;

SPECIALIZED Vec3 to_world(const DerivativesArgs *args, Vec3 v)
{
    const float(*m)[3] = args->to_world;
    return vec3(vec3_dot(vec3(m[0][0], m[0][1], m[0][2]), v), vec3_dot(vec3(m[1][0], m[1][1], m[1][2]), v),
                vec3_dot(vec3(m[2][0], m[2][1], m[2][2]), v));
}

/* A NaN along one axis must not reach the others through the zeros of `to_world`. */
DEVICE float along_world(const DerivativesArgs *args, bool turned, int axis, float x, float y, float z)
{
    const float *row = args->to_world[axis];
    if (!turned)
        return row[axis] / 2 * (axis == 0 ? x : axis == 1 ? y : z);
    return ((row[0] ? row[0] * x : 0) + (row[1] ? row[1] * y : 0) + (row[2] ? row[2] * z : 0)) / 2;
}

typedef struct {
    Vec3 gradient;
    float xx, yy, zz, xy, xz, yz;
} Jet;

/* In some frame with unit axes at right angles: curvature is the same in all of them. */
SPECIALIZED Jet jet_of(const DerivativesArgs *args, bool skewed, const Planar *before, const Planar *here,
                       const Planar *after)
{
    Vec3 spans = vec3(here->x, here->y, after->f - before->f);
    float zz = (after->f - here->f) - (here->f - before->f), xz = after->x - before->x, yz = after->y - before->y;
    if (!skewed) {
        float x = args->per_length[0], y = args->per_length[1], z = args->per_length[2];
        Jet jet = {vec3(spans.x * (x / 2), spans.y * (y / 2), spans.z * (z / 2)),
                   here->xx * (x * x),
                   here->yy * (y * y),
                   zz * (z * z),
                   here->xy * (x * y / 4),
                   xz * (x * z / 4),
                   yz * (y * z / 4)};
        return jet;
    }
    Vec3 a = to_world(args, vec3(here->xx, here->xy / 4, xz / 4));
    Vec3 b = to_world(args, vec3(here->xy / 4, here->yy, yz / 4)), c = to_world(args, vec3(xz / 4, yz / 4, zz));
    Vec3 x = to_world(args, vec3(a.x, b.x, c.x)), y = to_world(args, vec3(a.y, b.y, c.y));
    Jet jet = {to_world(args, vec3_scale(spans, 0.5f)), x.x, y.y, to_world(args, vec3(a.z, b.z, c.z)).z, x.y, x.z, y.z};
    return jet;
}

typedef struct {
    float mean, gaussian, k1, k2;
} Curvatures;

/* A zero gradient has no direction, which makes them all NaN. */
SPECIALIZED Curvatures curvatures_of(const Jet *j, int rank)
{
    float per_slope = quick_inverse_root(vec3_dot(j->gradient, j->gradient));
    Vec3 n = vec3_scale(j->gradient, per_slope);
    float xx = n.x * n.x, yy = n.y * n.y, zz = n.z * n.z, xy = n.x * n.y, xz = n.x * n.z, yz = n.y * n.z;
    float sum = per_slope * (j->xx * (yy + zz) + j->yy * (xx + zz) + j->zz * (xx + yy) -
                             2 * (j->xy * xy + j->xz * xz + j->yz * yz));
    float diagonal = xx * (j->yy * j->zz - j->yz * j->yz) + yy * (j->xx * j->zz - j->xz * j->xz) +
                     zz * (j->xx * j->yy - j->xy * j->xy);
    float across = xy * (j->xz * j->yz - j->xy * j->zz) + xz * (j->xy * j->yz - j->xz * j->yy) +
                   yz * (j->xy * j->xz - j->yz * j->xx);
    float product = (diagonal + 2 * across) * per_slope * per_slope, mean = sum * (rank == 3 ? 0.5f : 1);
    float spread = sqrtf(max_f(mean * mean - product, 0));
    spread = rank == 3 ? spread : 0;
    Curvatures all = {mean, rank == 3 ? product : 0 * product, mean + spread, mean - spread};
    return all;
}
