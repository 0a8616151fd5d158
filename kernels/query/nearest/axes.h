/* The principal axes of a set of points. */
#pragma once

#include "kernels/math/vec3.h"

/* The rows of a symmetric matrix, or three unit axes. */
typedef struct {
    Vec3 x, y, z;
} Triad;

/* Sums over points, which should be taken from an origin among them. All zeros is the sums over none. */
typedef struct {
    Triad products;
    Vec3 sum;
    float count;
} Moments;

DEVICE void moments_add(Moments *moments, Vec3 point)
{
    moments->products.x = vec3_add_scaled(moments->products.x, point, point.x);
    moments->products.y = vec3_add_scaled(moments->products.y, point, point.y);
    moments->products.z = vec3_add_scaled(moments->products.z, point, point.z);
    moments->sum = vec3_add(moments->sum, point);
    moments->count++;
}

DEVICE Vec3 triad_apply(Triad rows, Vec3 v)
{
    return vec3(vec3_dot(rows.x, v), vec3_dot(rows.y, v), vec3_dot(rows.z, v));
}

/* Scaled to a trace of 1, unless the points coincide. */
DEVICE Triad moments_spread(const Moments *moments)
{
    Vec3 sum = moments->sum, mean = vec3_scale(sum, 1 / moments->count);
    Vec3 x = vec3_add_scaled(moments->products.x, sum, -mean.x), y = vec3_add_scaled(moments->products.y, sum, -mean.y);
    Vec3 z = vec3_add_scaled(moments->products.z, sum, -mean.z);
    float by = 1 / max_f(x.x + y.y + z.z, 1e-30f);
    Triad spread = {vec3_scale(x, by), vec3_scale(y, by), vec3_scale(z, by)};
    return spread;
}

/* Turns two axes in their plane so that the first has the most spread and the second the least: one Jacobi rotation. */
DEVICE void turn_to_spread(Triad spread, Vec3 *most, Vec3 *least)
{
    Vec3 a = *most, b = *least, spread_a = triad_apply(spread, a);
    float gap = vec3_dot(spread_a, a) - vec3_dot(triad_apply(spread, b), b), coupling = 2 * vec3_dot(spread_a, b);
    float larger = fabsf(gap) + sqrtf(fmaf(gap, gap, coupling * coupling)) + 1e-15f;
    float by = 1 / sqrtf(fmaf(larger, larger, coupling * coupling));
    float cosine = (gap >= 0 ? larger : coupling) * by, sine = (gap >= 0 ? coupling : larger) * by;
    *most = vec3_add_scaled(vec3_scale(a, cosine), b, sine);
    *least = vec3_add_scaled(vec3_scale(b, cosine), a, -sine);
}

/* x has the most spread and z the least. Two sweeps place a box well; four reach float32's precision. */
DEVICE Triad principal_axes(Triad spread, int sweeps)
{
    Triad axes = {vec3(1, 0, 0), vec3(0, 1, 0), vec3(0, 0, 1)};
    for (int sweep = 0; sweep < sweeps; sweep++) {
        turn_to_spread(spread, &axes.x, &axes.y);
        turn_to_spread(spread, &axes.x, &axes.z);
        turn_to_spread(spread, &axes.y, &axes.z);
    }
    return axes;
}
