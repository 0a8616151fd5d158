/* Fits an oriented box to each side of each node. A sample of its primitives chooses the axes. */
#include "kernels/geometry/nearest/axes.h"
#include "kernels/geometry/nearest/tree_kernels.h"
#include "kernels/math/box.h"

enum { SAMPLE_SIZE = 48, TURNS = 4 };
enum { SMALL_SIDE = 32 }; /* primitives that one thread fits a box to */
enum { SMALL_PART = 32 }; /* times fewer primitives than the whole */

typedef struct {
    const Corner *corners;
    uint32_t count, stride;
    Vec3 origin;
} Sample;

DEVICE Sample sample_of(const NearestTree *tree, uint32_t first, uint32_t count)
{
    uint64_t corners = (uint64_t)count * tree->corners;
    uint32_t stride = (uint32_t)((corners + SAMPLE_SIZE - 1) / SAMPLE_SIZE);
    stride += tree->corners > 1 && stride % tree->corners == 0; /* or it would meet the same corner of each */
    Sample sample = {tree_primitive(tree, first), (uint32_t)((corners - 1) / stride + 1), stride,
                     tree_primitive(tree, first)->at};
    return sample;
}

DEVICE Vec3 sample_point(const Sample *sample, uint32_t i)
{
    return vec3_sub(sample->corners[(size_t)i * sample->stride].at, sample->origin);
}

/* A square patch has no principal direction in its plane, so a few turns about z are tried. */
DEVICE Triad turn_to_fit(const Sample *sample, Triad axes)
{
    const float cosines[TURNS] = {1, 0.92387953f, 0.70710678f, 0.38268343f};
    const float sines[TURNS] = {0, 0.38268343f, 0.70710678f, 0.92387953f};
    float low[2][TURNS] = {{0}}, high[2][TURNS] = {{0}};
    for (uint32_t i = 1; i < sample->count; i++) {
        Vec3 point = sample_point(sample, i);
        float x = vec3_dot(point, axes.x), y = vec3_dot(point, axes.y);
        UNROLL
        for (int turn = 0; turn < TURNS; turn++) {
            float along = fmaf(x, cosines[turn], y * sines[turn]), across = fmaf(y, cosines[turn], -x * sines[turn]);
            low[0][turn] = min_f(low[0][turn], along);
            high[0][turn] = max_f(high[0][turn], along);
            low[1][turn] = min_f(low[1][turn], across);
            high[1][turn] = max_f(high[1][turn], across);
        }
    }
    float least = INFINITY, cosine = 1, sine = 0;
    UNROLL
    for (int turn = 0; turn < TURNS; turn++) {
        float area = (high[0][turn] - low[0][turn]) * (high[1][turn] - low[1][turn]);
        cosine = area < least ? cosines[turn] : cosine;
        sine = area < least ? sines[turn] : sine;
        least = min_f(area, least);
    }
    Triad turned = {vec3_add_scaled(vec3_scale(axes.x, cosine), axes.y, sine),
                    vec3_add_scaled(vec3_scale(axes.y, cosine), axes.x, -sine), axes.z};
    return turned;
}

DEVICE Vec3 cycled(Vec3 v, int by)
{
    return by == 0 ? v : by == 1 ? vec3(v.y, v.z, v.x) : vec3(v.z, v.x, v.y);
}

/* Of the 24 rotations that give the same box, this is nearly the least. A small one is stored most precisely, and one
 * about a world axis keeps that axis exactly. */
DEVICE Vec3 least_rotation(Triad axes)
{
    Vec3 lean = vec3_abs(axes.z);
    int by = lean.z >= max_f(lean.x, lean.y) ? 0 : lean.x >= lean.y ? 1 : 2;
    Vec3 z = cycled(axes.z, by), first = cycled(axes.x, by), second = cycled(axes.y, by);
    Vec3 x = fabsf(first.x) >= fabsf(second.x) ? first : second;
    x = vec3_scale(x, copysignf(1, x.x));
    z = vec3_scale(z, copysignf(1, z.z));
    Vec3 y = vec3_cross(z, x);
    return cycled(vec3_scale(vec3(z.y - y.z, x.z - z.x, y.x - x.y), 1 / (1 + x.x + y.y + z.z)), (3 - by) % 3);
}

/* A box with its final axes, no size, and a corner of its contents as its centre. */
DEVICE Bound orient_bound(const NearestTree *tree, uint32_t first, uint32_t count)
{
    Sample sample = sample_of(tree, first, count);
    Moments moments;
    memset(&moments, 0, sizeof moments);
    for (uint32_t i = 0; i < sample.count; i++)
        moments_add(&moments, sample_point(&sample, i));
    Vec3 gibbs = least_rotation(turn_to_fit(&sample, principal_axes(moments_spread(&moments), 2)));

    Bound bound = {sample.origin, 0, {0, 0, 0}, 0};
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        bound.packed[axis] = (float_bits(vec3_at(gibbs, axis)) + 0x8000u) >> 16;
    gibbs = bound_gibbs(&bound);
    bound.gain = 2 / (1 + vec3_dot(gibbs, gibbs));
    return bound;
}

/* What a box must hold, along its axes and from its first centre. */
DEVICE Box primitives_within(const Bound *bound, const NearestTree *tree, uint32_t first, uint32_t count)
{
    const Corner *corners = tree_primitive(tree, first);
    Box box = box_empty();
    for (size_t i = 0; i < (size_t)count * tree->corners; i++)
        box = box_with(box, bound_turn_in(bound, vec3_sub(corners[i].at, bound->centre)));
    return box;
}

DEVICE Box part_within(const Bound *bound, const Bound *part)
{
    Vec3 centre = bound_turn_in(bound, vec3_sub(part->centre, bound->centre));
    Vec3 reach = vec3(bound_reach(part, bound_turn_out(bound, vec3(1, 0, 0))),
                      bound_reach(part, bound_turn_out(bound, vec3(0, 1, 0))),
                      bound_reach(part, bound_turn_out(bound, vec3(0, 0, 1))));
    Box box = {vec3_sub(centre, reach), vec3_add(centre, reach)};
    return box;
}

/* The padding covers the rounding here, and that of the distances to what is inside. */
DEVICE void size_bound(Bound *bound, Box box)
{
    Vec3 origin = bound->centre;
    bound->centre = vec3_add(origin, bound_turn_out(bound, box_centre(box)));
    Vec3 middle = bound_turn_in(bound, vec3_sub(bound->centre, origin));
    Vec3 half = vec3_max(vec3_sub(box.high, middle), vec3_sub(middle, box.low));
    float padding = 2e-6f * (half.x + half.y + half.z);
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        bound->packed[axis] |=
            (float_bits(vec3_at(half, axis) + padding) + 0xffffu - bound->packed[axis]) & 0xffff0000u;
}

/* One side of a node that stays. */
typedef struct {
    uint32_t number; /* 2 × the node's + 0 or 1 */
    uint32_t child, first, count;
} Side;

DEVICE uint32_t node_number(const TreeNodesArgs *args, BvhNode node)
{
    return args->numbers[node_split(args->binary, node) - 1];
}

DEVICE Side side_of(const TreeNodesArgs *args, BvhNode node, bool right)
{
    uint32_t split = node_split(args->binary, node);
    Side side = {2 * args->numbers[split - 1] + right, right ? node.right : node.left, right ? split : node.first,
                 right ? node.first + node.count - split : split - node.first};
    return side;
}

DEVICE Bound *side_bound(const NearestTree *tree, Side side)
{
    return &tree->nodes[side.number / 2].sides[side.number % 2];
}

DEVICE uint32_t largest_small(const TreeNodesArgs *args)
{
    return args->leaf_size > SMALL_SIDE ? args->leaf_size : SMALL_SIDE;
}

KERNEL(fit_small_sides, args, i)
{
    const NearestTree *tree = &args->tree;
    BvhNode parent = args->binary[i / 2];
    if (parent.count <= args->leaf_size)
        return;
    Side side = side_of(args, parent, i % 2);
    Bound bound = orient_bound(tree, side.first, side.count);
    if (side.count <= largest_small(args))
        size_bound(&bound, primitives_within(&bound, tree, side.first, side.count));
    if (side.count > args->leaf_size) {
        bound.child = node_number(args, args->binary[side.child]);
    } else {
        bound.child = BVH_LEAF | side.first;
        tree->primitives[(size_t)(side.first + side.count - 1) * tree->corners].tag |= ENDS_LEAF;
    }
    *side_bound(tree, side) = bound;

    if (tree->offsets) {
        float most = -INFINITY;
        for (uint32_t k = 0; side.count <= largest_small(args) && k < side.count; k++)
            most = max_f(most, tree->offsets[side.first + k]);
        tree->most_offsets[side.number] = float_to_ordered(most);
    }
}

/* Most parts change nothing, and reading is much cheaper than an atomic. */
DEVICE void raise_to(uint32_t *most, uint32_t ordered)
{
    if (ordered > *(volatile uint32_t *)most)
        atomic_max_u32(most, ordered);
}

/* Each of the largest small sides is a part of every large side above it. Its own box stands in for its primitives
 * where it is too small a part for the looseness to matter. */
KERNEL(measure_large_sides, args, i)
{
    const NearestTree *tree = &args->tree;
    BvhNode parent = args->binary[i / 2];
    if (parent.count <= largest_small(args))
        return;
    Side part = side_of(args, parent, i % 2);
    if (part.count > largest_small(args))
        return;
    Bound part_bound = *side_bound(tree, part);
    for (uint32_t above = args->binary_root; above != i / 2;) {
        BvhNode node = args->binary[above];
        Side side = side_of(args, node, part.first >= node_split(args->binary, node));
        Bound bound = *side_bound(tree, side);
        Box box = side.count / SMALL_PART > part.count ? part_within(&bound, &part_bound)
                                                       : primitives_within(&bound, tree, part.first, part.count);
        UNROLL
        for (int axis = 0; axis < 3; axis++) {
            raise_to(&args->reaches[bound.child].down[axis], float_to_ordered(-vec3_at(box.low, axis)));
            raise_to(&args->reaches[bound.child].up[axis], float_to_ordered(vec3_at(box.high, axis)));
        }
        if (tree->offsets)
            raise_to(&tree->most_offsets[side.number], tree->most_offsets[part.number]);
        above = side.child;
    }
}

DEVICE Vec3 vec3_from_ordered(const uint32_t ordered[3])
{
    return vec3(float_from_ordered(ordered[0]), float_from_ordered(ordered[1]), float_from_ordered(ordered[2]));
}

KERNEL(fit_large_sides, args, i)
{
    Bound *bound = &args->tree.nodes[i / 2].sides[i % 2];
    if (bvh_is_leaf(bound->child) || args->reaches[bound->child].up[0] == 0)
        return;
    const Reach *reach = &args->reaches[bound->child];
    Box box = {vec3_scale(vec3_from_ordered(reach->down), -1), vec3_from_ordered(reach->up)};
    size_bound(bound, box);
}
