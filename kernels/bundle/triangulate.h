#pragma once

#include "kernels/bundle/camera.h"

/* On the host: the point with the least squared pixel error. False unless the rays cross, in front of the cameras. */
bool triangulate(const Camera *cameras, const Observation *marks, int count, DVec3 *point);
