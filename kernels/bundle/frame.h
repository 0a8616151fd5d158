/* With nothing fixed, no similarity changes the cost, so the solver's steps let the frame and the scale drift. */
#pragma once

#include "common/array.h"
#include "kernels/backend/compute.h"
#include "kernels/bundle/scene.h"

/* Moves the cameras and points that have observations back onto the given ones, which are on the host, by a
 * similarity. It needs less memory than the solver. */
Status frame_restore(Compute *compute, const Scene *scene, const View *given_views, const Array *given_points);
