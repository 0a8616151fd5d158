/* The gradient, and the curvature of a level surface, from the differences around a cell (Goldman 2005). */
#pragma once

#include "kernels/grid/derivatives.h"
#include "kernels/math/quick.h"
#include "kernels/math/vec3.h"

/* A cell's value, and its differences within its plane. The first differences span two cells. */
typedef struct {
    float f, x, y, xx, yy, xy;
} Planar;

/* Of four cells in a row. */
typedef struct {
    Planar cells[4];
} Layer;

SPECIALIZED Layer layer_of(float v[3][6])
{
    Layer layer;
    UNROLL
    for (int i = 0; i < 4; i++) {
        float f = v[1][i + 1], left = v[1][i], right = v[1][i + 2], up = v[0][i + 1], down = v[2][i + 1];
        Planar planar = {f,
                         right - left,
                         down - up,
                         (right - f) - (f - left),
                         (down - f) - (f - up),
                         (v[2][i + 2] - v[0][i + 2]) - (v[2][i] - v[0][i])};
        layer.cells[i] = planar;
    }
    return layer;
}

/* The value one cell past an edge, from the three next to it. */
DEVICE float beyond_parabola(float edge, float second, float third)
{
    return fmaf(3, edge - second, third);
}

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

/* In some frame with unit axes at right angles: curvature is the same in all of them. */
SPECIALIZED Jet jet_of(const DerivativesArgs *args, bool skewed, const Planar *before, const Planar *here,
                       const Planar *after)
{
    Vec3 spans = vec3(here->x, here->y, after->f - before->f);
    float zz = (after->f - here->f) - (here->f - before->f), xz = after->x - before->x, yz = after->y - before->y;
    if (!skewed) {
        const Jet *by = &args->scales;
        Jet jet = {vec3(spans.x * by->gradient.x, spans.y * by->gradient.y, spans.z * by->gradient.z),
                   here->xx * by->xx,
                   here->yy * by->yy,
                   zz * by->zz,
                   here->xy * by->xy,
                   xz * by->xz,
                   yz * by->yz};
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
    float straight = fmaf(j->xx, fmaf(n.y, n.y, zz), fmaf(j->yy, fmaf(n.x, n.x, zz), j->zz * fmaf(n.x, n.x, yy)));
    float mixed = fmaf(n.x, fmaf(j->xy, n.y, j->xz * n.z), j->yz * yz);
    float sum = per_slope * fmaf(-2, mixed, straight);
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
