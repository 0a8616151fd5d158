/* The steps of bvh_build. A cluster is a subtree that has no parent yet. Until the last step, a leaf's reference holds
 * its primitive, not its position, and a node's `first` is its height. */
#pragma once

#include "kernels/bvh/build.h"

/* In each tier, every span of clusters is joined into an eighth as many, or into one if it is the only span. So where a
 * span's nodes and clusters go is known beforehand, and no span waits for another. */
enum { BVH_SPAN = 512, BVH_SHRINKING = 8, BVH_SPAN_NODES = BVH_SPAN - BVH_SPAN / BVH_SHRINKING };

PORTABLE uint32_t bvh_clusters_after_tier(uint32_t count)
{
    return count > BVH_SPAN ? (uint32_t)divide_up(count, BVH_SHRINKING) : 1;
}

/* How often the count must be halved, rounding up, to be at most `target`. */
PORTABLE int bvh_halvings(uint32_t count, uint32_t target)
{
    int halvings = 0;
    while ((uint64_t)target << halvings < count)
        halvings++;
    return halvings;
}

typedef struct {
    const Box *boxes;
    uint64_t *keys;
    uint32_t *clusters;
    uint32_t *empty_count;
} BvhKeysArgs;
KERNEL_DECLARE(bvh_keys, BvhKeysArgs);

typedef struct {
    Bvh bvh;
    const Box *leaf_boxes;
    uint32_t *clusters, *next_clusters;
    uint32_t cluster_count;
    uint32_t first_span; /* of a launch */
    int most_height;     /* that leaves the later tiers room */
    BvhPurpose purpose;
} BvhTier;
KERNEL_DECLARE(bvh_join, BvhTier);

typedef struct {
    BvhPass pass;
    Bvh bvh;
} BvhPlaceArgs;
KERNEL_DECLARE(bvh_place, BvhPlaceArgs);
