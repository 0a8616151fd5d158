/* A lean kernel searches in float32 and writes the distance. A second does all else, for the sites that need it. */
#pragma once

#include "kernels/math/warp.h"
#include "kernels/query/nearest/project.h"

#include <assert.h>

#define FOUND_LATER (FOUND_NOTHING - 1)

/* Starting a thread costs more than seeing that a site needs nothing more. */
enum { MOST_PER_FINISHER = 8 };

typedef struct {
    SiteChunk chunk;
    Projection projection;
    int64_t first, end; /* the threads of a launch */
    int64_t finishers;  /* that share the second kernel's work */
    uint32_t *found;    /* for each site: a primitive's position, FOUND_NOTHING or FOUND_LATER */
    bool distance_only; /* and unsigned */
} ProjectArgs;
KERNEL_DECLARE(search_sites, ProjectArgs); /* search_sites.c and search_sites.cu */
KERNEL_DECLARE(finish_projection, ProjectArgs);

/* Both searches work for 32 sites at a time, one in each lane. */
static_assert(QUICK_POSITION_BITS + LANE_BITS <= 32, "a position and a lane share one word");

typedef struct {
    Vec3 point;
    float limit; /* on the boxes that are still worth opening */
} __attribute__((aligned(16))) LaneSite;

/* A piece of work: a node's index or a primitive's position, above the lane whose site it is for. */
DEVICE uint32_t work_of(uint32_t child, uint32_t lane)
{
    return child << LANE_BITS | lane;
}

/* Scattered sites go by thread, to stay together in memory; a grid has more threads than sites. */
DEVICE uint32_t *found_of(const ProjectArgs *args, int64_t thread, const Site *site)
{
    return &args->found[args->chunk.points.data ? thread : site->slot];
}

DEVICE uint32_t skipped_index(const ProjectArgs *args, const Site *site)
{
    return args->projection.skip_same_index ? (uint32_t)(args->chunk.first + site->slot) : FOUND_NOTHING;
}

DEVICE bool is_searched_quickly(const ProjectArgs *args, const Site *site)
{
    return site->asked && !needs_exact_search(&args->projection.tree, site->position);
}

/* For a site that is not. */
DEVICE Found found_without_search(const Site *site)
{
    Found found = {site->asked ? FOUND_LATER : FOUND_NOTHING, FOUND_NOTHING, 0};
    return found;
}

DEVICE void write_found(const ProjectArgs *args, int64_t thread, const Site *site, Found found)
{
    float distance = min_f((float)(sqrtf(found.squared) * args->projection.unit), args->projection.max_distance);
    *found_of(args, thread, site) = found.position;
    site_write_f32(&args->chunk, site, PROJECT_DISTANCE, found.position < FOUND_LATER ? distance : NAN);
}
