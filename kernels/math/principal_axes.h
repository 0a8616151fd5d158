/* The principal axes of a set of points: the eigenvectors of their covariance, found by Jacobi rotations. */
#pragma once

#include "kernels/math/vec3.h"

/* The rows of a symmetric matrix, or three unit axes. */
typedef struct {
    Vec3 x, y, z;
} Mat3;

/* Start from all zeros. Measure the points from an origin among them, or the covariance loses its digits. */
typedef struct {
    Mat3 products;
    Vec3 sum;
    float count;
} PointSums;

DEVICE void point_sums_add(PointSums *sums, Vec3 point)
{
    sums->products.x = vec3_add_scaled(sums->products.x, point, point.x);
    sums->products.y = vec3_add_scaled(sums->products.y, point, point.y);
    sums->products.z = vec3_add_scaled(sums->products.z, point, point.z);
    sums->sum = vec3_add(sums->sum, point);
    sums->count++;
}

DEVICE Vec3 mat3_apply(Mat3 rows, Vec3 v)
{
    return vec3(vec3_dot(rows.x, v), vec3_dot(rows.y, v), vec3_dot(rows.z, v));
}

/* Scaled to a trace of 1, unless the points coincide. */
DEVICE Mat3 covariance_of(const PointSums *sums)
{
    Vec3 sum = sums->sum, mean = vec3_scale(sum, 1 / sums->count);
    Vec3 x = vec3_add_scaled(sums->products.x, sum, -mean.x), y = vec3_add_scaled(sums->products.y, sum, -mean.y);
    Vec3 z = vec3_add_scaled(sums->products.z, sum, -mean.z);
    float by = 1 / max_f(x.x + y.y + z.z, 1e-30f);
    Mat3 covariance = {vec3_scale(x, by), vec3_scale(y, by), vec3_scale(z, by)};
    return covariance;
}

DEVICE float spread_along(Mat3 covariance, Vec3 axis)
{
    return vec3_dot(mat3_apply(covariance, axis), axis);
}

/* Turns two axes in their plane so that the first has the most spread and the second the least: one Jacobi rotation. */
DEVICE void jacobi_rotate(Mat3 covariance, Vec3 *most, Vec3 *least)
{
    Vec3 a = *most, b = *least, spread_a = mat3_apply(covariance, a);
    float gap = vec3_dot(spread_a, a) - vec3_dot(mat3_apply(covariance, b), b), coupling = 2 * vec3_dot(spread_a, b);
    float larger = fabsf(gap) + sqrtf(fmaf(gap, gap, coupling * coupling)) + 1e-15f;
    float by = 1 / sqrtf(fmaf(larger, larger, coupling * coupling));
    float cosine = (gap >= 0 ? larger : coupling) * by, sine = (gap >= 0 ? coupling : larger) * by;
    *most = vec3_add_scaled(vec3_scale(a, cosine), b, sine);
    *least = vec3_add_scaled(vec3_scale(b, cosine), a, -sine);
}

/* x has the most spread and z the least. Two sweeps place a box well; four reach float32's precision. */
DEVICE Mat3 principal_axes(Mat3 covariance, int sweeps)
{
    Mat3 axes = {vec3(1, 0, 0), vec3(0, 1, 0), vec3(0, 0, 1)};
    for (int sweep = 0; sweep < sweeps; sweep++) {
        jacobi_rotate(covariance, &axes.x, &axes.y);
        jacobi_rotate(covariance, &axes.x, &axes.z);
        jacobi_rotate(covariance, &axes.y, &axes.z);
    }
    return axes;
}
