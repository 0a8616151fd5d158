/* The arc tangent that solid angles are made of. */
#pragma once

#include "kernels/math/scalar.h"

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
