#include "kernels/clouds/normals.h"
#include "kernels/math/principal_axes.h"
#include "kernels/query/nearest/k_nearest.h"

DEVICE Plane fit_plane(const NearestTree *tree, Vec3 point, const Neighbors *neighbors, int dimensions)
{
    PointSums sums;
    memset(&sums, 0, sizeof sums);
    for (int entry = 0; entry < neighbors->count; entry++)
        point_sums_add(&sums, vec3_sub(tree->primitives[neighbor_position(neighbors, entry)].at, point));
    Mat3 covariance = covariance_of(&sums);
    Vec3 along = vec3(1, 0, 0), across = vec3(0, 1, 0);
    if (dimensions == 3) {
        Mat3 axes = principal_axes(covariance, 5);
        along = axes.y;
        across = axes.z;
    } else {
        jacobi_rotate(covariance, &along, &across);
    }
    float thickness = vec3_dot(mat3_apply(covariance, across), across) / vec3_dot(mat3_apply(covariance, along), along);
    thickness = thickness < 1 ? thickness : 1;
    Plane plane = {neighbor_distance_squared(neighbors, 0) > 0 ? vec3_unit(across) : vec3(NAN, NAN, NAN),
                   1 / (1 + 1000 * thickness * thickness)};
    return plane;
}

KERNEL(fit_planes, args, i)
{
    const NormalGraph *graph = &args->graph;
    size_t position = args->first + i;
    Vec3 point = graph->tree.primitives[position].at;
    Neighbors neighbors = {args->heaps + i, args->batch, args->options.neighbors};
    k_nearest(&graph->tree, point, &neighbors);

    Plane plane = fit_plane(&graph->tree, point, &neighbors, args->options.dimensions);
    if (args->options.facing == FACING_VIEWPOINT &&
        vec3_dot(plane.normal, vec3_sub(args->options.viewpoint, point)) < 0)
        plane.normal = vec3_scale(plane.normal, -1);
    graph->planes[position] = plane;

    while (graph->links && neighbors.count > graph->link_count)
        neighbors_drop_farthest(&neighbors);
    for (int link = 0; link < graph->link_count; link++)
        graph->links[(size_t)link * graph->tree.count + position] = neighbor_position(&neighbors, link);
}

KERNEL(scatter_normals, args, position)
{
    args->by_index[primitive_index(&args->graph.tree.primitives[position])] = args->graph.planes[position].normal;
}

KERNEL(copy_normals, args, slot)
{
    positions_set(args->chunk.outputs[0], false, args->dimensions, slot,
                  dvec3_from(args->normals[args->chunk.first + slot]));
}
