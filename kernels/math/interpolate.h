/* Interpolation between samples one unit apart; `t` runs from 0 to 1. */
#pragma once

#include "kernels/math/scalar.h"

PORTABLE float lerp_f(float from, float to, float t)
{
    return fmaf(t, to - from, from);
}

/* The cubic B-spline's weights for the samples at -1, 0, 1 and 2. */
PORTABLE void bspline_weights(float t, float weights[4])
{
    const float sixth = 1.0f / 6;
    float s = 1 - t;
    weights[0] = sixth * s * s * s;
    weights[1] = sixth * (4 + t * t * (3 * t - 6));
    weights[2] = sixth * (4 + s * s * (3 * s - 6));
    weights[3] = sixth * t * t * t;
}
