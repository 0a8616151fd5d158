/* Fits an oriented box to each side of each node. */
#include "kernels/query/nearest/fit.h"

enum { SMALL_SAMPLE = 24, LARGE_SAMPLE = 48 }; /* corners */
enum { SMALL_SIDE = 32 };                      /* primitives that one thread fits a box to */
enum { SMALL_PART = 32 };                      /* times fewer primitives than the whole */

DEVICE Bound *side_bound(const NearestTree *tree, uint32_t number)
{
    return &tree->nodes[number / 2].sides[number % 2];
}

DEVICE bool is_small(const TreeNodesArgs *nodes, uint32_t count)
{
    return count <= SMALL_SIDE || count <= nodes->leaf_size;
}

DEVICE void fit_side(const FitArgs *args, uint32_t number)
{
    const NearestTree *tree = &args->nodes.tree;
    Side side = args->nodes.sides[number];
    bool small = is_small(&args->nodes, side.count);
    Bound bound = orient_bound(tree, side, small ? SMALL_SAMPLE : LARGE_SAMPLE);
    if (small)
        size_bound(&bound, primitives_within(&bound, tree, side));
    *side_bound(tree, number) = bound;
    if (bvh_is_leaf(side.child))
        tree->primitives[(size_t)(side.first + side.count - 1) * tree->corners].tag |= ENDS_LEAF;
    if (small && !is_small(&args->nodes, side.count + args->nodes.sides[number ^ 1].count))
        args->parts[atomic_add_u32(args->part_count, 1)] = number;

    if (tree->offsets) {
        float most = -INFINITY;
        for (uint32_t k = 0; small && k < side.count; k++)
            most = max_f(most, tree->offsets[side.first + k]);
        tree->most_offsets[number] = float_to_ordered(most);
    }
}

enum { SIZES = SMALL_SIDE + 2 };

typedef struct {
    uint32_t tallies[SIZES];
    uint32_t numbers[FITTING_THREADS];
} SidesBySize;

/* 0 past the last side. */
DEVICE uint32_t size_for_sorting(const TreeNodesArgs *nodes, int64_t number)
{
    if (number >= 2 * (int64_t)nodes->node_count)
        return 0;
    return nodes->sides[number].count <= SMALL_SIDE ? nodes->sides[number].count : SMALL_SIDE + 1;
}

/* A group sorts its sides by size, so that the lanes of a warp end together. */
GROUP_KERNEL(fit_small_sides, args, group, FITTING_THREADS, SidesBySize, sorted)
{
    PER_THREAD(uint32_t, size);
    PER_THREAD(uint32_t, rank);
    FOR_EACH_THREAD (thread)
        if (thread < SIZES)
            sorted->tallies[thread] = 0;
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        MINE(size, thread) = size_for_sorting(&args->nodes, group * FITTING_THREADS + thread);
        MINE(rank, thread) = atomic_add_u32(&sorted->tallies[MINE(size, thread)], 1);
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        for (uint32_t smaller = 0; smaller < MINE(size, thread); smaller++)
            MINE(rank, thread) += sorted->tallies[smaller];
        sorted->numbers[MINE(rank, thread)] = (uint32_t)(group * FITTING_THREADS + thread);
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        if ((uint32_t)thread >= sorted->tallies[0])
            fit_side(args, sorted->numbers[thread]);
}

/* Most parts change nothing, and a value that was seen earlier is much cheaper than an atomic. */
DEVICE void raise_to(uint32_t *most, uint32_t seen, uint32_t ordered)
{
    if (ordered > seen)
        atomic_max_u32(most, ordered);
}

/* The part's own box stands in for its primitives where it is too small a part for the looseness to matter. */
DEVICE void measure_part(const FitArgs *args, uint32_t part_number, uint32_t whole_number)
{
    const NearestTree *tree = &args->nodes.tree;
    Side part = args->nodes.sides[part_number], whole = args->nodes.sides[whole_number];
    Bound bound = *side_bound(tree, whole_number);
    Box box = whole.count / SMALL_PART > part.count ? part_within(&bound, side_bound(tree, part_number))
                                                    : primitives_within(&bound, tree, part);
    Reach *reach = &args->reaches[whole.child], seen = *reach;
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        raise_to(&reach->down[axis], seen.down[axis], float_to_ordered(-vec3_at(box.low, axis)));
        raise_to(&reach->up[axis], seen.up[axis], float_to_ordered(vec3_at(box.high, axis)));
    }
    if (tree->offsets)
        raise_to(&tree->most_offsets[whole_number], tree->most_offsets[whole_number], tree->most_offsets[part_number]);
}

DEVICE uint32_t side_above(const TreeNodesArgs *nodes, uint32_t number, int levels)
{
    for (; levels > 0 && number != NO_SIDE; levels--)
        number = nodes->holders[number / 2];
    return number;
}

/* A part's threads take the sides above it in turn. */
KERNEL(measure_large_sides, args, i)
{
    if (i / THREADS_PER_PART >= *args->part_count)
        return;
    uint32_t part = args->parts[i / THREADS_PER_PART];
    for (uint32_t whole = side_above(&args->nodes, part, 1 + (int)(i % THREADS_PER_PART)); whole != NO_SIDE;
         whole = side_above(&args->nodes, whole, THREADS_PER_PART))
        measure_part(args, part, whole);
}

DEVICE Vec3 vec3_from_ordered(const uint32_t ordered[3])
{
    return vec3(float_from_ordered(ordered[0]), float_from_ordered(ordered[1]), float_from_ordered(ordered[2]));
}

KERNEL(fit_large_sides, args, node)
{
    const Reach *reach = &args->reaches[node];
    if (reach->up[0] == 0)
        return;
    Box box = {vec3_scale(vec3_from_ordered(reach->down), -1), vec3_from_ordered(reach->up)};
    size_bound(side_bound(&args->nodes.tree, args->nodes.holders[node]), box);
}
