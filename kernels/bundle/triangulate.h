#pragma once

#include "kernels/bundle/observations.h"
#include "kernels/bundle/view.h"

/* On the host: the point with the least squared pixel error. False unless the rays cross, in front of the cameras. */
bool triangulate(const View *views, const Observation *marks, int count, DVec3 *point);
