/* Sets of surfels on the host: thinning them, ordering them, and their principal axes. */
#pragma once

#include "common/arena.h"
#include "kernels/clouds/neighborhoods.h"
#include "kernels/math/affine.h"

typedef struct {
    Surfel *items;
    int count;
} Surfels;

/* Keeps the first that has a normal in each cube of side `spacing`, and those that face another way than it. */
Status surfels_thin(Arena *arena, Surfels surfels, float spacing, Surfels *thinned);

/* Shuffles them so that rare normals tend to come first (Rusinkiewicz and Levoy 2001). A few from the front then stand
 * for what holds a pose, such as a plate's sides, and not mostly for the table. Between two powers of two they keep
 * their order, since a tree answers neighbours faster one after another. */
Status surfels_shuffle(Arena *arena, Surfels surfels);

/* A rigid frame at their centroid, with the most spread along x. `radius` is their root mean square distance from it.
 */
Affine surfels_frame(Surfels surfels, bool is_flat, double *radius);

/* 1 or -1 for an even sample of a closed surface whose normals point outward or inward; 0 for an open one. */
float surfels_outward(Surfels surfels);

/* The rigid motion that brings `from` nearest to `to` (Horn 1987). False if they lie on a line, or in a plane at one
 * point. */
bool motion_between(const DVec3 *from, const DVec3 *to, int64_t count, bool is_flat, Affine *motion);
