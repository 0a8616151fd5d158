/* The normal equations of one point. */
#pragma once

#include "kernels/bundle/scene.h"

typedef struct {
    double xx, yx, yy, zx, zy, zz;
    DVec3 gradient;
} PointSystem;

DEVICE void point_system_add(PointSystem *system, const Linear *linear)
{
    UNROLL
    for (int i = 0; i < 2; i++) {
        DVec3 row = linear->by_point[i];
        system->xx = fma(row.x, row.x, system->xx);
        system->yx = fma(row.y, row.x, system->yx);
        system->yy = fma(row.y, row.y, system->yy);
        system->zx = fma(row.z, row.x, system->zx);
        system->zy = fma(row.z, row.y, system->zy);
        system->zz = fma(row.z, row.z, system->zz);
        system->gradient = dvec3_add_scaled(system->gradient, row, linear->error[i]);
    }
}

DEVICE void point_system_anchor(PointSystem *system, const Anchor *anchor, DVec3 at)
{
    system->xx += anchor->weight.x;
    system->yy += anchor->weight.y;
    system->zz += anchor->weight.z;
    system->gradient = dvec3_add(system->gradient, anchor_pull(anchor, at));
}

/* L⁻¹ v */
DEVICE DVec3 factor_apply(const PointFactor *factor, DVec3 v)
{
    const double *m = factor->inverse;
    return dvec3(m[0] * v.x, fma(m[1], v.x, m[2] * v.y), dvec3_dot(dvec3(m[3], m[4], m[5]), v));
}

/* L⁻ᵀ v */
DEVICE DVec3 factor_apply_back(const PointFactor *factor, DVec3 v)
{
    const double *m = factor->inverse;
    return dvec3(dvec3_dot(dvec3(m[0], m[1], m[3]), v), fma(m[2], v.y, m[4] * v.z), m[5] * v.z);
}

/* A point that nothing pulls on gets the factor of a fixed one. */
DEVICE PointFactor point_system_factor(const PointSystem *system, double damping)
{
    /* A point that is seen once, along an axis, has a zero on its diagonal. */
    double least = 1e-6 * (system->xx + system->yy + system->zz);
    double x = inverse_root(system->xx + damping * (system->xx + least));
    double yx = system->yx * x, zx = system->zx * x;
    double y = inverse_root(system->yy + damping * (system->yy + least) - yx * yx);
    double zy = (system->zy - zx * yx) * y;
    double z = inverse_root(system->zz + damping * (system->zz + least) - zx * zx - zy * zy);
    PointFactor factor = {{x, -yx * x * y, y, (zy * yx * y - zx) * x * z, -zy * y * z, z}}, fixed = {{0}};
    factor.gradient = factor_apply(&factor, system->gradient);
    return isfinite(x + y + z) ? factor : fixed;
}
