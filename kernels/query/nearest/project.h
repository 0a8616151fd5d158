/* Closest points for a chunk of sites. */
#pragma once

#include "kernels/query/nearest/search.h"
#include "kernels/sites/site.h"

enum { PROJECT_DISTANCE, PROJECT_CLOSEST, PROJECT_INDEX, PROJECT_WEIGHTS, PROJECT_NORMAL };

typedef enum { SIDE_IGNORED, SIDE_BY_NORMAL, SIDE_BY_RINGS } SideRule;

typedef struct {
    NearestTree tree;
    SearchLimits limits;
    SideRule side;
    float threshold; /* of the rings' winding number */
    bool skip_same_index;

    Affine to_world, normals_to_world;
    double unit;        /* the world length of a local one */
    float max_distance; /* in the world */
    int columns;        /* of `closest` and `normal` */
    bool closest_is_double;

    /* A cloud's own arrays, where an output needs them, and the maps from its own coordinates. */
    Positions points, normals;
    Affine points_to_world, normals_to_local;
} Projection;

/* `progress_share` is how much of the present span of progress it stands for. */
Status project_chunk(Compute *compute, const SiteChunk *chunk, const Projection *projection, double progress_share);

enum { PROJECT_SITE_BYTES = sizeof(uint32_t) }; /* what that allocates */
