/* The thickness of a wall: from the closest point of the surface, inward along the normal until the solid ends.
 * Bodies that touch or overlap are one solid, and a face that is buried in it has no thickness. */
#pragma once

#include "kernels/query/nearest/tree.h"
#include "kernels/query/ray/tree.h"
#include "kernels/sites/site.h"

typedef struct {
    SiteChunk chunk;
    NearestTree nearest;
    RayTree rays;
    float inward; /* -1, or 1 for a mesh that is wound inside out */
    double unit;  /* the world length of a local one */
    bool is_closed;
} ThicknessArgs;
KERNEL_DECLARE(measure_thickness, ThicknessArgs);
