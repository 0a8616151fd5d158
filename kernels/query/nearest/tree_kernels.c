#include "kernels/query/nearest/tree_kernels.h"

DEVICE bool comes_before(Vec3 a, Vec3 b)
{
    return a.x != b.x ? a.x < b.x : a.y != b.y ? a.y < b.y : a.z < b.z;
}

typedef struct {
    Corner corners[3]; /* each one's tag is its place as given */
    bool flipped;
} Sorted;

DEVICE void order_pair(Sorted *sorted, int first)
{
    Corner a = sorted->corners[first], b = sorted->corners[first + 1];
    if (comes_before(b.at, a.at)) {
        sorted->corners[first] = b;
        sorted->corners[first + 1] = a;
        sorted->flipped = !sorted->flipped;
    }
}

DEVICE Sorted sorted_corners(const Shape *shape, int64_t primitive)
{
    Sorted sorted;
    sorted.flipped = false;
    UNROLL
    for (int k = 0; k < 3; k++) {
        sorted.corners[k].at = k < shape->corners ? shape_corner(shape, primitive, k) : vec3(INFINITY, 0, 0);
        sorted.corners[k].tag = (uint32_t)k;
    }
    order_pair(&sorted, 0);
    order_pair(&sorted, 1);
    order_pair(&sorted, 0);
    return sorted;
}

DEVICE uint32_t hash_with(uint32_t hash, float value)
{
    hash = (hash ^ float_bits(value + 0.0f)) * 0x9e3779b1u; /* the sum makes -0 into 0 */
    return hash ^ hash >> 15;
}

DEVICE uint32_t first_slot(const CopiesArgs *args, const Sorted *sorted, int64_t primitive)
{
    uint32_t hash = hash_with(0, args->offsets ? args->offsets[primitive] : 0);
    UNROLL
    for (int k = 0; k < 3; k++) {
        Vec3 at = sorted->corners[k].at;
        hash = hash_with(hash_with(hash_with(hash, at.x), at.y), at.z);
    }
    return (uint32_t)((uint64_t)(hash * 0x85ebca6bu) * args->table_size >> 32);
}

DEVICE bool is_copy(const CopiesArgs *args, const Sorted *sorted, int64_t primitive, int64_t other)
{
    Sorted theirs = sorted_corners(&args->shape, other);
    bool same =
        theirs.flipped == sorted->flipped && (!args->offsets || args->offsets[primitive] == args->offsets[other]);
    UNROLL
    for (int k = 0; k < 3; k++)
        same = same && vec3_equal(theirs.corners[k].at, sorted->corners[k].at);
    return same;
}

#define NO_SLOT UINT32_MAX

/* Of two copies that meet, the lower stays in the table and the other is given the slot. The table is larger than the
 * count of primitives, so the probing ends. */
DEVICE void insert_primitive(const CopiesArgs *args, uint32_t primitive)
{
    Sorted sorted = sorted_corners(&args->shape, primitive);
    for (uint32_t slot = first_slot(args, &sorted, primitive);; slot = slot + 1 < args->table_size ? slot + 1 : 0) {
        uint32_t holder = atomic_swap_if_u32(&args->table[slot], UINT32_MAX, primitive);
        if (holder == UINT32_MAX)
            return;
        if (is_copy(args, &sorted, primitive, holder)) {
            if (primitive < holder)
                holder = atomic_min_u32(&args->table[slot], primitive);
            args->slots[primitive < holder ? holder : primitive] = slot;
            return;
        }
    }
}

KERNEL(copies_insert, args, i)
{
    args->boxes[i] = shape_box(&args->shape, i);
    if (!box_is_empty(args->boxes[i]))
        insert_primitive(args, (uint32_t)i);
}

KERNEL(copies_find_second, args, i)
{
    if (args->slots[i] != NO_SLOT)
        atomic_min_u32(&args->table[args->slots[i]], (uint32_t)i);
}

KERNEL(copies_drop, args, i)
{
    if (args->slots[i] != NO_SLOT && args->table[args->slots[i]] != i)
        args->boxes[i] = box_empty();
}

KERNEL(store_primitives, args, position)
{
    uint32_t primitive = args->order[position];
    Sorted sorted = sorted_corners(&args->shape, primitive);
    Corner *corners = sorted.corners;
    corners[1].tag =
        corners[0].tag | corners[1].tag << 2 | corners[2].tag << 4 | (sorted.flipped ? CORNERS_FLIPPED : 0);
    corners[0].tag = primitive | (position + 1 == args->tree.count ? LAST_IN_LEAF : 0);
    UNROLL
    for (int k = 0; k < 3; k++)
        if (k < args->shape.corners)
            args->tree.primitives[position * args->shape.corners + k] = corners[k];
    if (args->offsets)
        args->tree.offsets[position] = args->offsets[primitive];
}

DEVICE uint32_t node_split(const Bvh *binary, BvhNode node)
{
    return node.first + bvh_count(binary->nodes, node.left);
}

KERNEL(mark_nodes, args, i)
{
    BvhNode node = args->binary.nodes[i];
    if (node.count > args->leaf_size)
        args->numbers[node_split(&args->binary, node) - 1] = 1;
}

DEVICE void list_subtree(const TreeNodesArgs *args, uint32_t number, uint32_t reference, uint32_t first, uint32_t count)
{
    Subtree subtree = {BVH_LEAF | first, first, count};
    if (count > args->leaf_size) {
        subtree.child = args->numbers[node_split(&args->binary, args->binary.nodes[reference]) - 1];
        args->parents[subtree.child] = number;
    }
    args->subtrees[number] = subtree;
}

KERNEL(list_subtrees, args, i)
{
    BvhNode node = args->binary.nodes[i];
    if (node.count <= args->leaf_size)
        return;
    uint32_t split = node_split(&args->binary, node), number = args->numbers[split - 1];
    list_subtree(args, 2 * number, node.left, node.first, split - node.first);
    list_subtree(args, 2 * number + 1, node.right, split, node.first + node.count - split);
    if (i == args->binary.root) {
        args->parents[number] = NO_SUBTREE;
        args->parents[args->node_count] = number;
    }
}
