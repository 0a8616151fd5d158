#include "kernels/clouds/normals_kernels.h"

#include "kernels/query/nearest/axes.h"
#include "kernels/query/nearest/walk.h"

/* A max-heap of squared distances above positions. Threads' entries alternate in memory. */
typedef struct {
    uint64_t *entries;
    size_t stride;
    int count;
} Heap;

/* Takes out the largest and puts in `entry`. */
DEVICE void heap_replace(const Heap *heap, uint64_t entry)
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

DEVICE uint32_t heap_position(const Heap *heap, int entry)
{
    return (uint32_t)heap->entries[entry * heap->stride];
}

DEVICE float heap_farthest(const Heap *heap)
{
    return float_from_bits((uint32_t)(heap->entries[0] >> 32));
}

/* Boxes that at best tie with the farthest stay shut, or a heap of copies would be searched whole by each of them. */
DEVICE void find_neighbors(const NearestTree *tree, Vec3 point, const Heap *heap)
{
    for (int entry = 0; entry < heap->count; entry++)
        heap->entries[entry * heap->stride] = (uint64_t)float_bits(INFINITY) << 32;
    float farthest = INFINITY;
    WALK(walk, tree);
    for (uint32_t position;
         farthest > 0 && walk_next(&walk, measure_squared, &point, farthest * (1 - 2e-6f), &position);)
        FOR_EACH_IN_LEAF (other, position, tree, 1) {
            Vec3 gap = vec3_sub(other.a.at, point);
            if (vec3_dot(gap, gap) < farthest) {
                heap_replace(heap, (uint64_t)float_bits(vec3_dot(gap, gap)) << 32 | position);
                farthest = heap_farthest(heap);
            }
        }
}

DEVICE Plane fit_plane(const NearestTree *tree, Vec3 point, const Heap *heap, int dimensions)
{
    Moments moments;
    memset(&moments, 0, sizeof moments);
    for (int entry = 0; entry < heap->count; entry++)
        moments_add(&moments, vec3_sub(tree->primitives[heap_position(heap, entry)].at, point));
    Triad spread = moments_spread(&moments);
    Vec3 along = vec3(1, 0, 0), across = vec3(0, 1, 0);
    if (dimensions == 3) {
        Triad axes = principal_axes(spread, 5);
        along = axes.y;
        across = axes.z;
    } else {
        turn_to_spread(spread, &along, &across);
    }
    float thickness = vec3_dot(triad_apply(spread, across), across) / vec3_dot(triad_apply(spread, along), along);
    thickness = thickness < 1 ? thickness : 1;
    Plane plane = {heap_farthest(heap) > 0 ? vec3_unit(across) : vec3(NAN, NAN, NAN),
                   1 / (1 + 1000 * thickness * thickness)};
    return plane;
}

KERNEL(fit_planes, args, i)
{
    const NormalGraph *graph = &args->graph;
    size_t position = args->first + i;
    Vec3 point = graph->tree.primitives[position].at;
    Heap heap = {args->heaps + i, args->batch, args->options.neighbors};
    find_neighbors(&graph->tree, point, &heap);

    Plane plane = fit_plane(&graph->tree, point, &heap, args->options.dimensions);
    if (args->options.facing == FACING_VIEWPOINT &&
        vec3_dot(plane.normal, vec3_sub(args->options.viewpoint, point)) < 0)
        plane.normal = vec3_scale(plane.normal, -1);
    graph->planes[position] = plane;

    while (graph->links && heap.count > graph->link_count) {
        heap.count--;
        heap_replace(&heap, heap.entries[heap.count * heap.stride]);
    }
    for (int link = 0; link < graph->link_count; link++)
        graph->links[(size_t)link * graph->tree.count + position] = heap_position(&heap, link);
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
