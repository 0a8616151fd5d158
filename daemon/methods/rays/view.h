/* Where the rays of a grid of pixels start and go, in the world. */
#pragma once

#include "daemon/engine/target.h"
#include "kernels/rays/cast.h"
#include "protocol/methods/rays.h"

/* Of unit length, from three numbers; refused if they have no direction. */
Status direction_from_field(const Array *given, const char *field, DVec3 *direction);

Status view_from_camera(const CameraRequest *camera, PixelRays *view);

/* Axes whose x is right, y down and z `forward`, for one who stands upright. Looking straight down, north is up. */
Affine view_axes(DVec3 forward);

/* The box around an object's finite positions along such axes. */
Status bounds_along(const Object *object, const char *field, const Affine *axes, DBox *bounds);

PixelRays view_in_frame(const PixelRays *view, const Target *scene);
