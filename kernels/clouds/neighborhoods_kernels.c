#include "kernels/clouds/neighborhoods.h"
#include "kernels/math/principal_axes.h"
#include "kernels/query/nearest/k_nearest.h"

DEVICE Vec3 normal_at(const NeighborhoodsArgs *args, const Corner *point)
{
    Vec3 normal = vec3_from(dvec3_unit(positions_get(args->normals, primitive_index(point))));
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

KERNEL(measure_neighborhoods, args, item)
{
    const Corner *point = &args->tree.primitives[args->first + item];
    uint64_t entries[OWN_NEIGHBORS];
    Neighbors neighbors = neighbors_of(&args->tree, point->at, entries, neighborhood_points(args->is_flat));
    k_nearest(&neighbors);

    Neighborhood found = {sqrtf(neighbor_distance_squared(&neighbors, 0)), 0, 0, 0, 0};
    Vec3 normal = normal_at(args, point);
    PointSums sums;
    memset(&sums, 0, sizeof sums);
    for (int entry = 0; entry < neighbors.count; entry++) {
        const Corner *other = &args->tree.primitives[neighbor_position(&neighbors, entry)];
        Vec3 gap = vec3_sub(other->at, point->at);
        float cosine = vec3_dot(normal, normal_at(args, other));
        bool is_beside = fabsf(vec3_dot(gap, normal)) < 0.3f * vec3_length(gap);
        found.count += vec3_dot(gap, gap) > 0;
        found.beside += is_beside;
        found.alike += is_beside && cosine > 0.3f;
        if (is_beside || cosine > -0.5f) /* not the other side of a thin wall */
            point_sums_add(&sums, gap);
    }
    found.roughness = roughness_of(&sums, args->is_flat);
    args->by_index[primitive_index(point)] = found;
}

KERNEL(gather_surfels, args, i)
{
    const Corner *point = &args->cloud.tree.primitives[i * args->cloud.tree.count / args->count];
    Surfel surfel = {point->at, normal_at(&args->cloud, point)};
    args->surfels[i] = surfel;
    args->neighborhoods[i] = args->cloud.by_index[primitive_index(point)];
}
