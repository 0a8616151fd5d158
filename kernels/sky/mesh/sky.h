/* Sky rays from a chunk of sites. Each fan of them gives one byte of bits for a site, and a thread takes a batch of a
 * few fans, so that even a few sites fill the device. The sums are taken afterwards, in the order of the rays. */
#pragma once

#include "kernels/query/ray/tree.h"
#include "kernels/sites/site.h"
#include "kernels/sky/sky_rays.h"

enum { FAN_RAYS = 8, BATCH_MOST_FANS = 4 };

typedef struct {
    RayHeading heading;
    float weights[SKY_SUMS];
} AimedRay;

/* The directions of so many rays in a row. */
typedef struct __attribute__((aligned(16))) {
    float x[FAN_RAYS], y[FAN_RAYS], z[FAN_RAYS];
} Fan;

/* Lengths are in the tree's frame. */
typedef struct {
    SiteChunk chunk;
    RayTree tree;
    const AimedRay *rays;
    const Fan *fans;
    int32_t ray_count, fan_count;
    int32_t batch_fans, batch_count;
    double lift, world_per_unit;
    float max_distance;
    float blind_distance; /* what a site without a normal does not see */
    bool tilted, by_cosine[SKY_SUMS];
    SkyOutput outputs[SITE_MOST_OUTPUTS];
    float *hit_distances; /* [sites, rays], or NULL */
    int32_t *hit_faces;
    int64_t first_item; /* of a launch that traces */
    uint8_t *open;      /* [fans, sites] */
} SkyArgs;

/* The first two run over sky_trace_items in all, the last over chunk.threads. */
KERNEL_DECLARE(sky_trace_open, SkyArgs);
KERNEL_DECLARE(sky_trace_hits, SkyArgs);
KERNEL_DECLARE(sky_sum, SkyArgs);

static inline int64_t sky_trace_items(const SkyArgs *args)
{
    return divide_up(args->chunk.threads, SITE_TILE_THREADS) * SITE_TILE_THREADS * args->batch_count;
}
