/* The steps of bvh_build. A cluster is a subtree that has no parent yet. Until the last step, a leaf's reference holds
 * its primitive, not its position. */
#pragma once

#include "kernels/bvh/build.h"

enum {
    BVH_REACH = 8, /* how many clusters to either side are tried as partners */
    BVH_PAIRING_THREADS = 256,
    BVH_PAIRING_SPAN = BVH_PAIRING_THREADS - 2 * BVH_REACH, /* the clusters that one group settles */
};

typedef struct {
    const Box *boxes;
    uint64_t *keys;
    uint32_t *clusters;
    uint32_t *empty_count;
} BvhKeysArgs;
KERNEL_DECLARE(bvh_keys, BvhKeysArgs);

typedef struct {
    const Box *leaf_boxes;
    Box *node_boxes;
    BvhNode *nodes;
    uint32_t node_count, cluster_count;
    uint32_t *clusters, *next_clusters;
    int8_t *partners;   /* how far along each cluster's partner is; 0 if it has none */
    uint32_t *absorbed; /* [cluster_count + 1]: 1 for the second of each pair; then how many come before each */
    BvhPurpose purpose;
    bool forced; /* pair each cluster with the next, whatever that costs */
} BvhRound;
KERNEL_DECLARE(bvh_pair, BvhRound);
KERNEL_DECLARE(bvh_merge, BvhRound);

typedef struct {
    uint32_t first_node;
    BvhNode *nodes;
    uint32_t *order;
} BvhPlaceArgs;
KERNEL_DECLARE(bvh_place, BvhPlaceArgs);
