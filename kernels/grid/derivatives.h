/* Gradients, and the curvature of level surfaces (Goldman 2005), from central differences. Past an edge, the gradient
 * continues the field along a line, which gives numpy.gradient's one-sided difference, and the curvature along a
 * parabola. The parabola needs the third cell from the edge, so the input's border supplies that one:
 *
 *     read      c | a b c d …
 *     used      p | a b c d …        p = 2a - b on the line, or 3(a - b) + c on the parabola */
#pragma once

#include "kernels/grid/tiling.h"
#include "kernels/math/quick.h"
#include "kernels/math/vec3.h"

enum { DERIVATIVES_TILE_WIDTH = 64, DERIVATIVES_TILE_HEIGHT = 16, DERIVATIVES_HALO = 2 };

enum { DERIVATIVES_CPU_WIDTH = 256, DERIVATIVES_CPU_HEIGHT = 16, DERIVATIVES_CPU_DEPTH = 16 };

/* A field's first and second derivatives at a point. */
typedef struct {
    Vec3 gradient;
    float xx, yy, zz, xy, xz, yz;
} Jet;

/* The factors from differences to derivatives, given one over each spacing. First differences span two cells. */
PORTABLE Jet jet_scales(float x, float y, float z)
{
    Jet scales = {vec3(x / 2, y / 2, z / 2), x * x, y * y, z * z, x * y / 4, x * z / 4, y * z / 4};
    return scales;
}

typedef struct {
    Tiling tiling; /* its moments are those of the magnitude, or of the mean */
    Volume input;  /* one channel, with BORDER_THIRD */
    int rank;
    bool curved;          /* the outputs are curvatures */
    float to_world[3][3]; /* takes differences along the grid's axes to derivatives along the world's */
    bool turned;          /* it is not diagonal */
    bool skewed;          /* the axes are not at right angles */
    Jet scales;           /* for axes at right angles */
    float *outputs[DERIVATIVES_MOST_OUTPUTS]; /* NULL where not wanted. They have as many channels as the input */
} DerivativesArgs;

/* `args` comes with the block of its tiling. */
Status derivatives_run(Compute *compute, DerivativesArgs args, FloatOutput *target);

/* The first three want plain floats in planes of fewer than 2³¹ cells, and the first of them axes at right angles. */
KERNEL_DECLARE(mean_curvature_of_floats, DerivativesArgs);
KERNEL_DECLARE(curvature_of_floats, DerivativesArgs);
KERNEL_DECLARE(gradient_of_floats, DerivativesArgs);
KERNEL_DECLARE(curvature_of_any, DerivativesArgs);
KERNEL_DECLARE(gradient_of_any, DerivativesArgs);
KERNEL_DECLARE(derivatives_in_rows, DerivativesArgs); /* the CPU's own, for all cases. It gathers no moments */

PORTABLE bool wants_only_mean(const DerivativesArgs *args)
{
    return !args->outputs[CURVATURE_GAUSSIAN] && !args->outputs[CURVATURE_K1] && !args->outputs[CURVATURE_K2];
}

/* A cell's value, and its differences within its plane. The first differences span two cells. */
typedef struct {
    float f, x, y, xx, yy, xy;
} PlaneDifferences;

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

/* The derivatives in an orthonormal frame: the grid's own, or the world's if the grid is skewed. Curvature is the same
 * in either. */
SPECIALIZED Jet jet_of(const DerivativesArgs *args, bool skewed, const PlaneDifferences *before,
                       const PlaneDifferences *here, const PlaneDifferences *after)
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
