#include "kernels/clouds/neighbors.h"

KERNEL(find_neighbors, args, thread)
{
    Site site;
    if (!site_load(&args->chunk, thread, &site))
        return;
    uint64_t own[OWN_NEIGHBORS];
    Neighbors neighbors =
        neighbors_of(&args->tree, site.position, neighbor_entries(own, args->heaps, site.slot, args->k), args->k);
    if (site.asked)
        k_nearest_exact(&neighbors, &args->points, site.exact, args->most);

    int32_t *indices = (int32_t *)args->chunk.outputs[NEIGHBORS_INDEX];
    float *distances = (float *)args->chunk.outputs[NEIGHBORS_DISTANCE];
    for (int rank = args->k - 1; rank >= 0; rank--) {
        int32_t index = -1;
        float distance = NAN;
        if (rank < neighbors.count) {
            index = (int32_t)primitive_index(&args->tree.primitives[neighbor_position(&neighbors, 0)]);
            DVec3 gap = dvec3_sub(exact_point_at(&args->points, (uint32_t)index), site.exact);
            distance = (float)(length_without_overflow(gap) * args->unit);
            neighbors_drop_farthest(&neighbors);
        }
        if (indices)
            indices[site.slot * args->k + rank] = index;
        if (distances)
            distances[site.slot * args->k + rank] = distance;
    }
}

KERNEL(mean_neighbor_distances, args, i)
{
    args->means[primitive_index(&args->tree.primitives[args->first + i])] = mean_neighbor_distance(args, i);
}
