#include "kernels/clouds/neighborhoods.h"
#include "kernels/math/principal_axes.h"
#include "kernels/query/nearest/k_nearest.h"

DEVICE const Corner *sampled_point(const CloudSample *sample, int64_t i)
{
    return &sample->tree.primitives[i * sample->tree.count / sample->count];
}

DEVICE Vec3 normal_at(const CloudSample *sample, const Corner *point)
{
    Vec3 normal = vec3_from(dvec3_unit(positions_get(sample->normals, primitive_index(point))));
    return vec3_is_finite(normal) ? normal : vec3(0, 0, 0);
}

/* A plane takes up three degrees of freedom, and a line two. */
DEVICE float roughness_of(const PointSums *sums, bool is_flat)
{
    Mat3 covariance = covariance_of(sums), axes = {vec3(0, 0, 1), vec3(1, 0, 0), vec3(0, 1, 0)};
    if (is_flat)
        jacobi_rotate(covariance, &axes.y, &axes.z);
    else
        axes = principal_axes(covariance, 4);
    float squares =
        sums->products.x.x + sums->products.y.y + sums->products.z.z - vec3_dot(sums->sum, sums->sum) / sums->count;
    return sqrtf(max_f(squares * spread_along(covariance, axes.z), 0) / max_f(sums->count - (is_flat ? 2 : 3), 1));
}

DEVICE Neighborhood neighborhood_of(const CloudSample *sample, const Corner *point, const Neighbors *neighbors)
{
    Neighborhood found = {sqrtf(neighbor_distance_squared(neighbors, neighbors->count - 1)), 0, 0, 0, 0};
    Vec3 normal = normal_at(sample, point);
    PointSums sums;
    memset(&sums, 0, sizeof sums);
    for (int entry = 0; entry < neighbors->count; entry++) {
        const Corner *other = &sample->tree.primitives[neighbor_position(neighbors, entry)];
        Vec3 gap = vec3_sub(other->at, point->at);
        float cosine = vec3_dot(normal, normal_at(sample, other));
        bool is_beside = fabsf(vec3_dot(gap, normal)) < 0.3f * vec3_length(gap);
        found.count += vec3_dot(gap, gap) > 0;
        found.beside += is_beside;
        found.alike += is_beside && cosine > 0.3f;
        if (is_beside || cosine > -0.5f) /* not the other side of a thin wall */
            point_sums_add(&sums, gap);
    }
    found.roughness = roughness_of(&sums, sample->is_flat);
    return found;
}

RUN_KERNEL(measure_neighborhoods, args, first, count, PACKET_SITES)
{
    const CloudSample *sample = &args->sample;
    const Corner *points[PACKET_SITES];
    SitePacket packet;
    const float margins[PACKET_SITES] = {0};
    for (int lane = 0; lane < PACKET_SITES; lane++) {
        points[lane] = sampled_point(sample, args->first + first + min_i(lane, count - 1));
        packet_set(&packet, lane, points[lane]->at, NO_LIMIT);
    }
    int k = neighborhood_points(sample->is_flat);
    ListedPositions listed;
    Shortlists lists = find_shortlists(&sample->tree, packet, margins, k, listed);
    for (int lane = 0; lane < count; lane++) {
        uint64_t entries[OWN_NEIGHBORS];
        Neighbors neighbors = neighbors_of(&sample->tree, points[lane]->at, entries, k);
        k_nearest(&neighbors, &lists, listed, lane);
        int64_t place = args->by_index ? primitive_index(points[lane]) : args->first + first + lane;
        args->neighborhoods[place] = neighborhood_of(sample, points[lane], &neighbors);
    }
}

KERNEL(gather_surfels, args, i)
{
    const Corner *point = sampled_point(&args->sample, i);
    Surfel surfel = {point->at, normal_at(&args->sample, point)};
    args->surfels[i] = surfel;
}
