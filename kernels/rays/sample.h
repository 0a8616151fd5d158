/* Points spread evenly over a mesh.
 *
 * Each face is due a number of points in proportion to its area. The fractions are carried from face to face along a
 * Hilbert curve, apart for large faces, which all get points, and small ones. A face with several points is halved
 * across its longest edge until each piece has one. */
#pragma once

#include "common/ray_outputs.h"
#include "common/status.h"
#include "kernels/math/affine.h"
#include "kernels/sites/expand.h"

typedef struct {
    DVec3 a, b, c;
} Face;

typedef struct {
    ItemSpan span;
    Positions vertices; /* the points get their type */
    const int32_t *faces;
    int64_t face_count;
    Affine to_local;
    double large_area;                   /* the least of a large face */
    double large_density, small_density; /* points per unit of area; each kind is due a whole number in all */

    uint64_t *keys;
    uint32_t *order;              /* the faces along the curve, the large ones first */
    uint32_t *fractions, *starts; /* in that order: of 2³², and one more than there are faces */
} SampleArgs;

KERNEL_DECLARE(sample_keys, SampleArgs);
KERNEL_DECLARE(sample_fractions, SampleArgs);
KERNEL_DECLARE(sample_counts, SampleArgs);
KERNEL_DECLARE(sample_points, SampleArgs); /* over a span, after sample_allot */

/* Fills `order` and `starts`. */
Status sample_allot(Compute *compute, SampleArgs *args);
size_t sample_allot_bytes(int64_t face_count);

PORTABLE Face face_at(Positions vertices, const int32_t *faces, int64_t index)
{
    Face face = {positions_get(vertices, faces[3 * index]), positions_get(vertices, faces[3 * index + 1]),
                 positions_get(vertices, faces[3 * index + 2])};
    return face;
}

/* Along its normal, and as long as its area. */
PORTABLE DVec3 face_area_vector(Face face)
{
    return dvec3_scale(dvec3_cross(dvec3_sub(face.b, face.a), dvec3_sub(face.c, face.a)), 0.5);
}
