/* An even sample of an object, taken on the host. */
#pragma once

#include "kernels/math/affine.h"
#include "protocol/object.h"

/* Both make a cloud of f64 points, which lasts as long as `arena`. */

/* Up to `most` of its finite sites, with any `normals`. A cloud's strays are left out, and counted in `*strays`. */
Status sample_of_sites(Arena *arena, const Object *object, int64_t most, Object **sample, int64_t *strays);

/* `count` points of a mesh's faces or a polyline's segments, with their normals. `spacing`, which may be NULL, is about
 * how far apart they are. */
Status sample_of_surface(Arena *arena, const Object *object, int64_t count, Object **sample, double *spacing);
