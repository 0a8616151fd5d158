/* The poses of a bundle's cameras, which begin the rows of its `poses` or `cameras`. */
#pragma once

#include "kernels/bundle/rotation.h"
#include "kernels/math/affine.h"
#include "protocol/object.h"

typedef struct {
    Rotation rotation; /* world to camera */
    DVec3 centre;
} Pose;

/* "poses", or "cameras" for BAL's convention. */
const char *poses_name(const Object *bundle);

Pose pose_read(const Array *rows, int64_t camera);
void pose_write(Array *rows, int64_t camera, const Pose *pose);

/* Carries a 6 × 6 covariance of a small turn in the camera's frame and a shift of its centre over to its row. */
void pose_covariance_of_row(const Array *rows, int64_t camera, double *covariance);

/* Bundler lists the images that it could not place, with a focal length of 0. */
bool pose_is_unregistered(const Array *rows, int64_t camera);

/* Gives `object` a copy of `rows`, of the type `dtype`, that may be written to. */
Status rows_copy(const Array *rows, Dtype dtype, const char *name, Object *object, Array *copy);

/* Gives `moved` the cameras that see the moved points as the bundle's saw them, with their rigs and the covariances.
 * Only a similarity has any. They stay float32 only if `point_dtype` is. */
Status poses_move(const Object *bundle, const Affine *affine, Dtype point_dtype, Object *moved);
