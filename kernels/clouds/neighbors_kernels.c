#include "kernels/clouds/neighbors.h"

DEVICE void write_neighbors(const NeighborsArgs *args, const Site *site, const Neighbors *neighbors)
{
    int32_t *indices = (int32_t *)args->chunk.outputs[NEIGHBORS_INDEX];
    float *distances = (float *)args->chunk.outputs[NEIGHBORS_DISTANCE];
    for (int rank = 0; rank < args->k; rank++) {
        int32_t index = -1;
        float distance = NAN;
        if (rank < neighbors->count) {
            index = (int32_t)primitive_index(&args->tree.primitives[neighbor_position(neighbors, rank)]);
            DVec3 gap = dvec3_sub(exact_point_at(&args->points, (uint32_t)index), site->exact);
            distance = (float)(length_without_overflow(gap) * args->unit);
        }
        if (indices)
            indices[site->slot * args->k + rank] = index;
        if (distances)
            distances[site->slot * args->k + rank] = distance;
    }
}

RUN_KERNEL(find_neighbors, args, first, count, PACKET_SITES)
{
    Site sites[PACKET_SITES];
    bool has_site[PACKET_SITES];
    SitePacket packet;
    float margins[PACKET_SITES];
    for (int lane = 0; lane < PACKET_SITES; lane++) {
        has_site[lane] = lane < count && site_load(&args->chunk, first + lane, &sites[lane]);
        bool is_asked = has_site[lane] && sites[lane].asked;
        Vec3 point = is_asked ? sites[lane].position : vec3(0, 0, 0);
        packet_set(&packet, lane, point, is_asked ? first_exact_limit(point, args->most) : NOT_SEARCHING);
        margins[lane] = rounding_margin(point);
    }
    ListedPositions listed;
    Shortlists lists = find_shortlists(&args->tree, packet, margins, args->k, listed);

    for (int lane = 0; lane < count; lane++) {
        if (!has_site[lane])
            continue;
        const Site *site = &sites[lane];
        uint64_t own[OWN_NEIGHBORS];
        Neighbors neighbors =
            neighbors_of(&args->tree, site->position, neighbor_entries(own, args->heaps, site->slot, args->k), args->k);
        if (site->asked)
            k_nearest_exact(&neighbors, &lists, listed, lane, &args->points, site->exact, args->most);
        write_neighbors(args, site, &neighbors);
    }
}

RUN_KERNEL(mean_neighbor_distances, args, first, count, PACKET_SITES)
{
    ListedPositions listed;
    Shortlists lists = find_own_shortlists(&args->tree, args->first + first, count, args->k, listed);
    for (int lane = 0; lane < count; lane++) {
        const Corner *point = &args->tree.primitives[args->first + first + lane];
        uint64_t own[OWN_NEIGHBORS];
        Neighbors neighbors =
            neighbors_of(&args->tree, point->at, neighbor_entries(own, args->heaps, first + lane, args->k), args->k);
        k_nearest_unsorted(&neighbors, &lists, listed, lane);
        float sum = 0;
        for (int entry = 0; entry < neighbors.count; entry++)
            sum += sqrtf(neighbor_distance_squared(&neighbors, entry));
        args->means[primitive_index(point)] = sum / (float)max_i(neighbors.count - 1, 1);
    }
}
