/* Light copies of objects, made on the host. Every site of a copy is one of the object's, with its own values. */
#pragma once

#include "daemon/engine/job.h"
#include "kernels/math/affine.h"

enum { DECIMATED_MOST_CHANNELS = 16 };

/* A mesh's faces, a polyline's segments, or else the points. */
int64_t element_count(const Object *object);

/* Gives `result` the geometry and the narrow fields of at most `most` elements. A bundle gives its points.
 * `to_lengths` takes the coordinates to ones with a single unit. */
Status decimate(Job *job, const Object *object, const Affine *to_lengths, int64_t most, Object *result);
