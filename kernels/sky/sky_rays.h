/* Rays from every site towards the same directions, and what is added up over those that reach the sky. */
#pragma once

#include "kernels/math/vec3.h"

enum { SKY_SUMS = 4 };

typedef struct {
    Vec3 direction; /* of unit length, along the scene's axes */
    float weights[SKY_SUMS];
} SkyRay;

typedef enum {
    SKY_OUTPUT_NONE,         /* never wanted */
    SKY_OUTPUT_SUM,          /* f32: constant + Σ factors[k] · sum k */
    SKY_OUTPUT_VISIBLE,      /* u8 [⌈rays / 8⌉] */
    SKY_OUTPUT_HIT_DISTANCE, /* f32 [rays] */
    SKY_OUTPUT_HIT_INDEX,    /* i32 [rays] */
} SkyOutputKind;

typedef struct {
    SkyOutputKind kind;
    float constant, factors[SKY_SUMS];
    bool is_share;
} SkyOutput;

/* Rounding must not take it below 0, nor a share above 1. */
PORTABLE float sky_output_value(const SkyOutput *output, const double sums[SKY_SUMS])
{
    double value = output->constant;
    for (int k = 0; k < SKY_SUMS; k++)
        value += output->factors[k] * sums[k];
    return clamp_f((float)value, 0, output->is_share ? 1 : INFINITY);
}
