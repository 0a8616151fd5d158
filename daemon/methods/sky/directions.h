/* Sets of rays that cover the sky. */
#pragma once

#include "kernels/sky/light.h"
#include "protocol/methods/sky.h"

typedef struct {
    SkyRay *rays;
    int64_t count;
    bool by_cosine; /* the weights want the cosine to the observer's normal; then too an open plain gets 1 */
} SkyRays;

/* Angles in radians; the azimuth runs clockwise from +y. */
Vec3 direction_at(double azimuth, double elevation);

Status rays_spread_evenly(Arena *arena, int64_t count, DomeWeighting weighting, SkyRays *rays);

/* The caller's own patches ignore `weighting`. */
Status rays_of_patches(Arena *arena, const Patches *patches, DomeWeighting weighting, SkyRays *rays);
