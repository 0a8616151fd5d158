/* Closest points for a chunk of sites, in two kernels. find_nearest (query/nearest/nearest.h) finds each site's
 * primitive and writes the unsigned distance. finish_projection does the rest in float64, for the sites that need it:
 * the other outputs, the sign, and the search for sites that float32 cannot serve. Apart, the search needs far fewer
 * registers. */
#pragma once

#include "kernels/query/nearest/nearest.h"

enum { PROJECT_DISTANCE, PROJECT_CLOSEST, PROJECT_INDEX, PROJECT_WEIGHTS, PROJECT_NORMAL, PROJECT_PLANE_DISTANCE };

typedef enum { UNSIGNED, SIGNED_BY_NORMAL, SIGNED_BY_RINGS } SignRule;

typedef struct {
    NearestQuery query;
    SignRule sign;
    float threshold; /* of the rings' winding number */
    bool by_facing;  /* only primitives whose normal has at least this cosine with the site's count: */
    float least_cosine;

    Affine to_world, normals_to_world;
    int columns; /* of `closest` and `normal` */
    bool closest_is_double;

    /* A cloud's own arrays, where an output needs them, and the maps from its own coordinates. */
    Positions points, normals;
    Affine points_to_world, points_to_local, normals_to_local;
} Projection;

/* `progress_share` is the chunk's share of the job's present span of progress. */
Status project_chunk(Compute *compute, const SiteChunk *chunk, const Projection *projection, double progress_share);

enum { PROJECT_SITE_BYTES = sizeof(uint32_t) }; /* what that allocates */

/* If only unsigned distances are wanted, few sites need finishing, so one thread checks this many. */
enum { MOST_PER_FINISHER = 8 };

typedef struct {
    NearestArgs search;
    Projection projection;
    int64_t finishers;  /* the threads of the launch */
    bool distance_only; /* and unsigned */
} ProjectArgs;
KERNEL_DECLARE(finish_projection, ProjectArgs);
