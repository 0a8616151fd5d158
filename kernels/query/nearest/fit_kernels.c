/* Fits an oriented box to each subtree.
 *
 * A box's axes are the principal axes of a sample of its corners. Its size must then cover every corner:
 *   1. fit_small_subtrees orients all boxes, and sizes those of up to 32 primitives, one thread each.
 *   2. The largest of those small subtrees are the "parts": each large subtree is a union of parts.
 *      measure_large_subtrees takes each part up through its ancestors, and widens their extents by atomic maxima.
 *   3. fit_large_subtrees turns those extents into boxes. */
#include "kernels/math/box.h"
#include "kernels/math/principal_axes.h"
#include "kernels/query/nearest/tree_kernels.h"

enum { TURNS = 4 };

/* One 16-byte load, where nvcc would make two smaller ones. */
DEVICE Vec3 corner_position(const Corner *corner)
{
#ifdef __CUDA_ARCH__
    float4 whole = __ldg((const float4 *)corner);
    return vec3(whole.x, whole.y, whole.z);
#else
    return corner->at;
#endif
}

typedef struct {
    const Corner *corners;
    uint32_t count, stride;
    Vec3 origin;
} Sample;

DEVICE Sample sample_of(const NearestTree *tree, Subtree subtree, uint32_t most)
{
    uint64_t corners = (uint64_t)subtree.count * tree->corners;
    uint32_t stride = (uint32_t)((corners + most - 1) / most);
    stride += tree->corners > 1 && stride % tree->corners == 0; /* or it would take the same corner of each primitive */
    const Corner *first = tree_primitive(tree, subtree.first);
    Sample sample = {first, (uint32_t)((corners - 1) / stride + 1), stride, first->at};
    return sample;
}

DEVICE Vec3 sample_point(const Sample *sample, uint32_t i)
{
    return vec3_sub(corner_position(&sample->corners[(size_t)i * sample->stride]), sample->origin);
}

/* A square patch has no principal direction in its plane, so a few turns about z are tried. */
DEVICE Mat3 turn_to_least_area(const Sample *sample, Mat3 axes)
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
    Mat3 turned = {vec3_add_scaled(vec3_scale(axes.x, cosine), axes.y, sine),
                   vec3_add_scaled(vec3_scale(axes.y, cosine), axes.x, -sine), axes.z};
    return turned;
}

DEVICE Vec3 cycled(Vec3 v, int by)
{
    return by == 0 ? v : by == 1 ? vec3(v.y, v.z, v.x) : vec3(v.z, v.x, v.y);
}

/* The Gibbs vector of nearly the smallest of the 24 rotations that give the same box. A small rotation is stored most
 * precisely, and one about a world axis keeps that axis exactly. */
DEVICE Vec3 least_rotation(Mat3 axes)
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
DEVICE Obb orient_obb(const NearestTree *tree, Subtree subtree, uint32_t sample_size)
{
    Sample sample = sample_of(tree, subtree, sample_size);
    PointSums sums;
    memset(&sums, 0, sizeof sums);
    for (uint32_t i = 0; i < sample.count; i++)
        point_sums_add(&sums, sample_point(&sample, i));
    Vec3 gibbs = least_rotation(turn_to_least_area(&sample, principal_axes(covariance_of(&sums), 2)));

    Obb obb = {sample.origin, 0, {0, 0, 0}, subtree.child};
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        obb.packed[axis] = (float_bits(vec3_at(gibbs, axis)) + 0x8000u) >> 16;
    gibbs = obb_gibbs(&obb);
    obb.gain = 2 / (1 + vec3_dot(gibbs, gibbs));
    return obb;
}

/* The extent of a subtree's corners along the box's axes, from its provisional centre. */
DEVICE Box extent_of_primitives(const Obb *obb, const NearestTree *tree, Subtree subtree)
{
    const Corner *corners = tree_primitive(tree, subtree.first);
    Box box = box_empty();
    for (size_t i = 0; i < (size_t)subtree.count * tree->corners; i++)
        box = box_with(box, obb_to_local(obb, vec3_sub(corner_position(&corners[i]), obb->centre)));
    return box;
}

DEVICE Box extent_of_part(const Obb *obb, const Obb *part)
{
    Vec3 centre = obb_to_local(obb, vec3_sub(part->centre, obb->centre));
    Vec3 extent =
        vec3(obb_extent(part, obb_from_local(obb, vec3(1, 0, 0))), obb_extent(part, obb_from_local(obb, vec3(0, 1, 0))),
             obb_extent(part, obb_from_local(obb, vec3(0, 0, 1))));
    Box box = {vec3_sub(centre, extent), vec3_add(centre, extent)};
    return box;
}

/* The padding covers the rounding here, and that of the distances to what is inside. */
DEVICE void size_obb(Obb *obb, Box box)
{
    Vec3 origin = obb->centre;
    obb->centre = vec3_add(origin, obb_from_local(obb, box_centre(box)));
    Vec3 middle = obb_to_local(obb, vec3_sub(obb->centre, origin));
    Vec3 half = vec3_max(vec3_sub(box.high, middle), vec3_sub(middle, box.low));
    float padding = 2e-6f * (half.x + half.y + half.z);
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        obb->packed[axis] |= (float_bits(vec3_at(half, axis) + padding) + 0xffffu - obb->packed[axis]) & 0xffff0000u;
}

enum { SMALL_SAMPLE = 24, LARGE_SAMPLE = 48 }; /* corners */
enum { SMALL_SUBTREE = 32 };                   /* primitives that one thread fits a box to */
enum { SMALL_PART = 32 };                      /* times fewer primitives than the whole */

DEVICE Obb *subtree_obb(const NearestTree *tree, uint32_t number)
{
    return &tree->nodes[number / 2].boxes[number % 2];
}

DEVICE bool is_small(const TreeNodesArgs *nodes, uint32_t count)
{
    return count <= SMALL_SUBTREE || count <= nodes->leaf_size;
}

DEVICE void fit_subtree(const FitArgs *args, uint32_t number)
{
    const NearestTree *tree = &args->nodes.tree;
    Subtree subtree = args->nodes.subtrees[number];
    bool small = is_small(&args->nodes, subtree.count);
    Obb obb = orient_obb(tree, subtree, small ? SMALL_SAMPLE : LARGE_SAMPLE);
    if (small)
        size_obb(&obb, extent_of_primitives(&obb, tree, subtree));
    *subtree_obb(tree, number) = obb;
    if (bvh_is_leaf(subtree.child))
        tree->primitives[(size_t)(subtree.first + subtree.count - 1) * tree->corners].tag |= LAST_IN_LEAF;
    if (small && !is_small(&args->nodes, subtree.count + args->nodes.subtrees[number ^ 1].count))
        args->parts[atomic_add_u32(args->part_count, 1)] = number;

    if (tree->offsets) {
        float most = -INFINITY;
        for (uint32_t k = 0; small && k < subtree.count; k++)
            most = max_f(most, tree->offsets[subtree.first + k]);
        tree->max_offsets[number] = float_to_ordered(most);
    }
}

enum { SIZES = SMALL_SUBTREE + 2 };

typedef struct {
    uint32_t counts[SIZES];
    uint32_t numbers[FITTING_THREADS];
} SubtreesBySize;

/* 0 past the last subtree. */
DEVICE uint32_t size_for_sorting(const TreeNodesArgs *nodes, int64_t number)
{
    if (number >= 2 * (int64_t)nodes->node_count)
        return 0;
    return nodes->subtrees[number].count <= SMALL_SUBTREE ? nodes->subtrees[number].count : SMALL_SUBTREE + 1;
}

/* A group sorts its subtrees by size, so that the lanes of a warp end together. */
GROUP_KERNEL(fit_small_subtrees, args, group, FITTING_THREADS, SubtreesBySize, sorted)
{
    PER_THREAD(uint32_t, size);
    PER_THREAD(uint32_t, rank);
    FOR_EACH_THREAD (thread)
        if (thread < SIZES)
            sorted->counts[thread] = 0;
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        MINE(size, thread) = size_for_sorting(&args->nodes, group * FITTING_THREADS + thread);
        MINE(rank, thread) = atomic_add_u32(&sorted->counts[MINE(size, thread)], 1);
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        for (uint32_t smaller = 0; smaller < MINE(size, thread); smaller++)
            MINE(rank, thread) += sorted->counts[smaller];
        sorted->numbers[MINE(rank, thread)] = (uint32_t)(group * FITTING_THREADS + thread);
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        if ((uint32_t)thread >= sorted->counts[0])
            fit_subtree(args, sorted->numbers[thread]);
}

/* Most parts change nothing, so comparing with a value read earlier saves most of the atomics. */
DEVICE void raise_to(uint32_t *most, uint32_t seen, uint32_t ordered)
{
    if (ordered > seen)
        atomic_max_u32(most, ordered);
}

/* A part that is tiny beside the whole is measured by its box, which is looser but much cheaper than its primitives. */
DEVICE void measure_part(const FitArgs *args, uint32_t part_number, uint32_t whole_number)
{
    const NearestTree *tree = &args->nodes.tree;
    Subtree part = args->nodes.subtrees[part_number], whole = args->nodes.subtrees[whole_number];
    Obb obb = *subtree_obb(tree, whole_number);
    Box box = whole.count / SMALL_PART > part.count ? extent_of_part(&obb, subtree_obb(tree, part_number))
                                                    : extent_of_primitives(&obb, tree, part);
    Extent *extent = &args->extents[whole.child], seen = *extent;
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        raise_to(&extent->down[axis], seen.down[axis], float_to_ordered(-vec3_at(box.low, axis)));
        raise_to(&extent->up[axis], seen.up[axis], float_to_ordered(vec3_at(box.high, axis)));
    }
    if (tree->offsets)
        raise_to(&tree->max_offsets[whole_number], tree->max_offsets[whole_number], tree->max_offsets[part_number]);
}

DEVICE uint32_t ancestor(const TreeNodesArgs *nodes, uint32_t number, int levels)
{
    for (; levels > 0 && number != NO_SUBTREE; levels--)
        number = nodes->parents[number / 2];
    return number;
}

/* Thread k of a part takes its ancestors k + 1, k + 1 + THREADS_PER_PART, and so on. */
KERNEL(measure_large_subtrees, args, i)
{
    if (i / THREADS_PER_PART >= *args->part_count)
        return;
    uint32_t part = args->parts[i / THREADS_PER_PART];
    for (uint32_t whole = ancestor(&args->nodes, part, 1 + (int)(i % THREADS_PER_PART)); whole != NO_SUBTREE;
         whole = ancestor(&args->nodes, whole, THREADS_PER_PART))
        measure_part(args, part, whole);
}

DEVICE Vec3 vec3_from_ordered(const uint32_t ordered[3])
{
    return vec3(float_from_ordered(ordered[0]), float_from_ordered(ordered[1]), float_from_ordered(ordered[2]));
}

KERNEL(fit_large_subtrees, args, node)
{
    const Extent *extent = &args->extents[node];
    if (extent->up[0] == 0)
        return;
    Box box = {vec3_scale(vec3_from_ordered(extent->down), -1), vec3_from_ordered(extent->up)};
    size_obb(subtree_obb(&args->nodes.tree, args->nodes.parents[node]), box);
}
