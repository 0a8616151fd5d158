#include "kernels/clouds/normals.h"
#include "kernels/math/principal_axes.h"
#include "kernels/query/nearest/k_nearest.h"

#define MOST_WIDENING 256 /* times the reach along a scan line, within which the next is sought */

typedef struct {
    Plane plane;
    Vec3 along;      /* the direction of most spread */
    float roundness; /* 1 for a disc, and 0 for a line */
} Fit;

DEVICE void add_neighbors(PointSums *sums, const Neighbors *neighbors)
{
    for (int entry = 0; entry < neighbors->count; entry++)
        point_sums_add(sums,
                       vec3_sub(neighbors->tree->primitives[neighbor_position(neighbors, entry)].at, neighbors->point));
}

DEVICE Fit fit_plane(const PointSums *sums, int dimensions)
{
    Mat3 covariance = covariance_of(sums), axes = {vec3(0, 0, 1), vec3(1, 0, 0), vec3(0, 1, 0)};
    if (dimensions == 3)
        axes = principal_axes(covariance, 5);
    else
        jacobi_rotate(covariance, &axes.y, &axes.z);
    float length = spread_along(covariance, axes.x), width = spread_along(covariance, axes.y);
    float thickness = min_f(spread_along(covariance, axes.z) / width, 1);
    Fit fit = {{vec3_unit(axes.z), 1 / (1 + 1000 * thickness * thickness)},
               axes.x,
               dimensions == 3 ? 4 * length * width / ((length + width) * (length + width)) : 1};
    return fit;
}

/* Writes the nearest `most` neighbours as the links from `first` on, the farthest first. Where there are fewer, other
 * links stay. */
DEVICE void write_links(const NormalGraph *graph, size_t position, const Neighbors *neighbors, int first, int most)
{
    for (int link = 0, count = min_i(most, neighbors->count); link < count; link++)
        graph->links[(size_t)(first + link) * graph->tree.count + position] =
            neighbor_position(neighbors, count - 1 - link);
}

/* A line leaves the plane free to turn about it, so as many points again are taken from beside it. They get half of
 * the links, which makes neighbouring lines agree. */
DEVICE Fit fit_across_lines(const NormalGraph *graph, size_t position, Neighbors *neighbors, PointSums *sums,
                            Vec3 along)
{
    float reach = neighbor_distance_squared(neighbors, neighbors->count - 1);
    int half = graph->link_count / 2;
    write_links(graph, position, neighbors, half, graph->link_count - half);
    neighbors->count = 0;
    k_nearest_off_line(neighbors, along, reach, reach * (MOST_WIDENING * MOST_WIDENING));
    add_neighbors(sums, neighbors);
    write_links(graph, position, neighbors, 0, half);
    return fit_plane(sums, 3);
}

DEVICE void fit_point(const FitPlanesArgs *args, size_t position, Neighbors *neighbors)
{
    const NormalGraph *graph = &args->graph;
    PointSums sums;
    memset(&sums, 0, sizeof sums);
    add_neighbors(&sums, neighbors);
    Fit fit = fit_plane(&sums, args->options.dimensions);
    write_links(graph, position, neighbors, 0, graph->link_count);
    if (neighbor_distance_squared(neighbors, neighbors->count - 1) == 0)
        fit.plane.normal = vec3(NAN, NAN, NAN);
    else if (fit.roundness < args->least_roundness)
        fit = fit_across_lines(graph, position, neighbors, &sums, fit.along);

    if (args->options.facing == FACING_VIEWPOINT &&
        vec3_dot(fit.plane.normal, vec3_sub(args->options.viewpoint, neighbors->point)) < 0)
        fit.plane.normal = vec3_scale(fit.plane.normal, -1);
    graph->planes[position] = fit.plane;
}

RUN_KERNEL(fit_planes, args, first, count, PACKET_SITES)
{
    const NearestTree *tree = &args->graph.tree;
    int k = args->options.neighbors;
    ListedPositions listed;
    Shortlists lists = find_own_shortlists(tree, args->first + first, count, k, listed);
    for (int lane = 0; lane < count; lane++) {
        size_t position = args->first + first + lane;
        uint64_t own[OWN_NEIGHBORS];
        Neighbors neighbors =
            neighbors_of(tree, tree->primitives[position].at, neighbor_entries(own, args->heaps, first + lane, k), k);
        k_nearest(&neighbors, &lists, listed, lane);
        fit_point(args, position, &neighbors);
    }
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
