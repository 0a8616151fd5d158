/* Observations as the caller gives them, in any order. */
#pragma once

#include "kernels/bundle/lens.h"

typedef struct {
    int64_t count;
    Positions pixels;
    const int32_t *cameras, *points;
} Observations;

typedef struct {
    int32_t camera, point;
    Pixel pixel;
} Observation;

PORTABLE Observation observation_at(const Observations *observations, int64_t index)
{
    DVec3 pixel = positions_get(observations->pixels, index);
    Observation observation = {observations->cameras[index], observations->points[index], {{pixel.x, pixel.y}}};
    return observation;
}
