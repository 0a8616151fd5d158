/* Moving a bundle as a whole, by a similarity. */
#pragma once

#include "common/array.h"
#include "kernels/bundle/bundle.h"
#include "kernels/math/affine.h"

typedef struct {
    DVec3 from, to;
    double weight;
} Match;

typedef struct {
    Rotation rotation;
    double scale;
    DVec3 shift;
    bool determined; /* false if the matches lie on a line: it then rotates as little as it can */
} Similarity;

/* The least-squares similarity of one or more matches (Horn 1987). */
Similarity similarity_fit(const Match *matches, int count);

Affine similarity_affine(const Similarity *similarity);

/* The camera that sees the moved world as `camera` saw the old one. */
void similarity_move_camera(const Similarity *similarity, Camera *camera);

/* Moves the cameras and points that have observations back onto the given ones, which are on the host. It needs less
 * memory than the solver. */
Status gauge_restore(Compute *compute, const DeviceBundle *bundle, const Camera *given_cameras,
                     const Array *given_points);
