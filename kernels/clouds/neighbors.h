/* The k nearest points of each site, and each point's mean distance to its own. */
#pragma once

#include "kernels/query/nearest/k_nearest.h"

enum { NEIGHBORS_INDEX, NEIGHBORS_DISTANCE };

typedef struct {
    SiteChunk chunk;
    NearestTree tree;
    ExactPoints points;
    int k;
    double most; /* a local length */
    double unit; /* the world length of a local one */
    uint64_t *heaps;
} NeighborsArgs;
KERNEL_DECLARE(find_neighbors, NeighborsArgs);

/* Over a batch of the tree's positions. */
typedef struct {
    NearestTree tree;
    int k; /* with the point itself */
    uint32_t first;
    uint64_t *heaps;
    float *means; /* by index, in local lengths */
} MeanDistancesArgs;
KERNEL_DECLARE(mean_neighbor_distances, MeanDistancesArgs);

/* How many threads of a search for k neighbours go into one launch. */
PORTABLE int64_t neighbor_batch(const Tuning *tuning, int64_t count, int k)
{
    return min_i64(count, tuning->neighbor_entries * (k > OWN_NEIGHBORS ? 1 : 8) / k);
}
