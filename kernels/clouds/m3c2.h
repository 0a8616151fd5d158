/* M3C2 (Lague, Brodu and Leroux 2013). Around each site, a cylinder along the normal cuts a patch out of each survey.
 * The change is the distance between the patches' mean heights along it, and their roughness gives its uncertainty.
 *
 * A fitted normal faces up. On a wall that says nothing, so there it follows the guide: a thinned copy of the earlier
 * survey, with normals that agree with their neighbours and face outward. */
#pragma once

#include "kernels/query/nearest/tree.h"
#include "kernels/sites/site.h"

enum { M3C2_DISTANCE, M3C2_UNCERTAINTY, M3C2_SIGNIFICANT, M3C2_NORMALS };

/* Each survey has a frame of its own, and they differ by a scale and a shift alone. */
typedef struct {
    NearestTree tree;
    Affine to_local; /* from the frame of `before` */
    double scale;    /* the local length of one world unit */
} Epoch;

/* The sites are in the frame of `before`, and the lengths in the world. */
typedef struct {
    SiteChunk chunk;
    Epoch before, after, guide;
    Positions guide_normals; /* NULL if there is no guide */
    Vec3 up;
    double normal_radius; /* 0 fits no normals */
    double radius, depth, registration_error;
} M3c2Args;
KERNEL_DECLARE(measure_change, M3c2Args);
