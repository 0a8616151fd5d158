/* The k points of a cloud that are nearest to a point, found by one thread.
 *
 * The best k so far are a max-heap, so the farthest of them, entry 0, is the limit of the traversal. The heaps lie in
 * device memory, so k may be large. Those of a launch are interleaved, so that a warp reads them together:
 *
 *     Neighbors neighbors = {heaps + thread, threads, k};          heaps is uint64_t [k, threads]
 *     k_nearest(tree, point, &neighbors);
 */
#pragma once

#include "kernels/query/nearest/traversal.h"

typedef struct {
    uint64_t *entries; /* each has the bits of a squared distance above a position, and so orders by distance */
    size_t stride;
    int count;
} Neighbors;

DEVICE uint32_t neighbor_position(const Neighbors *heap, int entry)
{
    return (uint32_t)heap->entries[entry * heap->stride];
}

DEVICE float neighbor_distance_squared(const Neighbors *heap, int entry)
{
    return float_from_bits((uint32_t)(heap->entries[entry * heap->stride] >> 32));
}

DEVICE void neighbors_replace_farthest(const Neighbors *heap, uint64_t entry)
{
    int hole = 0;
    for (int child = 1; child < heap->count; child = 2 * hole + 1) {
        uint64_t larger = heap->entries[child * heap->stride];
        uint64_t other = child + 1 < heap->count ? heap->entries[(child + 1) * heap->stride] : 0;
        child += other > larger;
        larger = other > larger ? other : larger;
        if (larger <= entry)
            break;
        heap->entries[hole * heap->stride] = larger;
        hole = child;
    }
    heap->entries[hole * heap->stride] = entry;
}

/* Repeating this takes the neighbours out in order, the farthest first. */
DEVICE void neighbors_drop_farthest(Neighbors *heap)
{
    heap->count--;
    neighbors_replace_farthest(heap, heap->entries[heap->count * heap->stride]);
}

/* Fills all heap->count entries. If the tree has fewer points, the rest are at an infinite distance. A box that can at
 * best tie with the farthest is not opened: otherwise each of many copies would visit all the others. */
DEVICE void k_nearest(const NearestTree *tree, Vec3 point, const Neighbors *heap)
{
    for (int entry = 0; entry < heap->count; entry++)
        heap->entries[entry * heap->stride] = (uint64_t)float_bits(INFINITY) << 32;
    float farthest = INFINITY;
    FOR_EACH_LEAF (position, tree, squared_distance_to_box, &point, farthest * (1 - 2e-6f)) {
        FOR_EACH_IN_LEAF (other, position, tree, 1) {
            float squared = vec3_distance_squared(other.a.at, point);
            if (squared < farthest) {
                neighbors_replace_farthest(heap, (uint64_t)float_bits(squared) << 32 | position);
                farthest = neighbor_distance_squared(heap, 0);
            }
        }
        if (farthest == 0)
            break;
    }
}
