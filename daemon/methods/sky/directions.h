/* Sets of rays that cover the sky. Each ray's weight is in SUM_VIEW. */
#pragma once

#include "kernels/sky/horizon.h"
#include "protocol/methods/sky.h"

typedef struct {
    SkyRay *rays;
    int64_t count;
    bool by_cosine; /* the weights want the cosine to the observer's normal; then too an open plain gets 1 */
} SkyRays;

/* Angles in radians; the azimuth runs clockwise from +y. */
Vec3 direction_at(double azimuth, double elevation);

Status rays_spread_evenly(Arena *arena, int64_t count, bool by_cosine, SkyRays *rays);

/* The caller's own patches ignore `by_cosine`. */
Status rays_of_patches(Arena *arena, const Patches *patches, bool by_cosine, SkyRays *rays);
