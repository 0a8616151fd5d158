#include "kernels/query/ray/tree_kernels.h"

#define NO_FACE 0xffffffffu

/* A face that finds no place is kept, which costs time but changes no answer. */
enum { MOST_PROBES = 32 };

DEVICE uint64_t mix_bits(uint64_t bits)
{
    bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15u;
    return bits ^ bits >> 29;
}

/* The same for any order of the corners. */
DEVICE uint64_t face_hash(const Shape *shape, int64_t face)
{
    uint64_t sum = 0;
    for (int corner = 0; corner < 3; corner++) {
        Vec3 p = shape_corner(shape, face, corner);
        sum += mix_bits(mix_bits((uint64_t)float_bits(p.x) << 32 | float_bits(p.y)) + float_bits(p.z));
    }
    return mix_bits(sum);
}

DEVICE bool face_is_collapsed(const Shape *shape, int64_t face)
{
    Vec3 a = shape_corner(shape, face, 0), b = shape_corner(shape, face, 1), c = shape_corner(shape, face, 2);
    return vec3_equal(a, b) || vec3_equal(b, c) || vec3_equal(c, a);
}

/* For faces that are not collapsed. */
DEVICE bool faces_coincide(const Shape *shape, int64_t face, int64_t other)
{
    int matches = 0;
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++)
            matches += vec3_equal(shape_corner(shape, face, i), shape_corner(shape, other, j));
    return matches == 3;
}

/* The table's entry for this face and its copies, which it takes if it is the first; NULL if there is no room. */
DEVICE uint32_t *table_entry(const DistinctArgs *args, uint32_t face, uint32_t *holder)
{
    uint64_t hash = face_hash(&args->shape, face);
    for (int probe = 0; probe < MOST_PROBES; probe++) {
        uint32_t *entry = &args->table[(hash + probe) % args->table_size];
        *holder = atomic_swap_if_u32(entry, NO_FACE, face);
        if (*holder == NO_FACE || *holder == face || faces_coincide(&args->shape, face, *holder))
            return entry;
    }
    return NULL;
}

KERNEL(ray_tree_note_faces, args, face)
{
    uint32_t holder, *entry = face_is_collapsed(&args->shape, face) ? NULL : table_entry(args, (uint32_t)face, &holder);
    if (entry && holder != NO_FACE && face < holder)
        atomic_min_u32(entry, (uint32_t)face);
}

KERNEL(ray_tree_face_boxes, args, face)
{
    uint32_t holder;
    bool left_out =
        face_is_collapsed(&args->shape, face) || (table_entry(args, (uint32_t)face, &holder) && holder < face);
    args->boxes[face] = left_out ? box_empty() : shape_box(&args->shape, face);
}

DEVICE bool becomes_leaf(const Bvh *bvh, uint32_t reference)
{
    return bvh_count(bvh->nodes, reference) <= RAY_LEAF_TRIANGLES;
}

/* Opens the child with the largest surface until the node is full. Returns how many children it has. */
DEVICE int gather_children(const Bvh *bvh, uint32_t node, uint32_t children[RAY_NODE_WIDTH])
{
    children[0] = bvh->count > 1 ? node : bvh->root;
    int count = bvh->count > 0;
    for (; count < RAY_NODE_WIDTH; count++) {
        int largest = -1;
        float largest_surface = -1;
        for (int i = 0; i < count; i++) {
            if (becomes_leaf(bvh, children[i]))
                continue;
            Vec3 size = box_size(bvh->boxes[children[i]]);
            float surface = vec3_dot(size, vec3(size.y, size.z, size.x));
            if (surface > largest_surface) {
                largest = i;
                largest_surface = surface;
            }
        }
        if (largest < 0)
            break;
        BvhNode opened = bvh->nodes[children[largest]];
        children[largest] = opened.left;
        children[count] = opened.right;
    }
    return count;
}

BVH_PASS_KERNEL(ray_tree_choose, args, node)
{
    uint32_t children[RAY_NODE_WIDTH];
    if (!args->ranks[node])
        return;
    int count = gather_children(&args->bvh, node, children);
    for (int child = 0; child < count; child++)
        if (!becomes_leaf(&args->bvh, children[child]))
            args->ranks[children[child]] = 1;
}

/* The binary tree's root is its last node. */
DEVICE int32_t wide_index(const WidenArgs *args, int64_t node)
{
    return (int32_t)(args->wide_count - 1 - args->ranks[node]);
}

/* Returns its box. */
DEVICE Box write_leaf(const WidenArgs *args, uint32_t first, uint32_t count)
{
    Box box = box_empty();
    for (uint32_t position = first; position < first + count; position++) {
        uint32_t face = args->bvh.order[position];
        for (int axis = 0; axis < 3; axis++) {
            TriangleRow row;
            for (int corner = 0; corner < 3; corner++)
                row.corners[corner] = vec3_at(shape_corner(&args->shape, face, corner), axis);
            row.face = (int32_t)face;
            args->triangles[position].rows[axis] = row;
        }
        args->triangle_of_face[face] = (int32_t)position;
        box = box_union(box, shape_box(&args->shape, face));
    }
    return box;
}

KERNEL(ray_tree_write, args, node)
{
    if (args->ranks[node] == args->ranks[node + 1])
        return;
    const Bvh *bvh = &args->bvh;
    RayNode *wide = (RayNode *)args->nodes + wide_index(args, node);
    uint32_t children[RAY_NODE_WIDTH];
    int count = gather_children(bvh, (uint32_t)node, children);
    for (int child = 0; child < RAY_NODE_WIDTH; child++) {
        Box box = box_empty();
        wide->children.at[child] = 0;
        if (child < count && becomes_leaf(bvh, children[child])) {
            uint32_t first = bvh_first(bvh->nodes, children[child]);
            box = write_leaf(args, first, bvh_count(bvh->nodes, children[child]));
            wide->children.at[child] = ~(int32_t)first;
        } else if (child < count) {
            box = bvh->boxes[children[child]];
            wide->children.at[child] = wide_index(args, children[child]);
        }
        for (int axis = 0; axis < 3; axis++) {
            wide->planes[axis][0].at[child] = vec3_at(box.low, axis);
            wide->planes[axis][1].at[child] = vec3_at(box.high, axis);
        }
    }
}

/* Odd nodes have their high corners first, so that a warp's loads use all of the cache's banks. */
DEVICE int32_t place_of_low_corners(int32_t node)
{
    return 2 * node + node % 2;
}

KERNEL(ray_tree_copy_for_packets, args, item)
{
    const int32_t index = (int32_t)(item / GPU_NODE_WIDTH), child = (int32_t)(item % GPU_NODE_WIDTH);
    const RayNode *node = ray_tree_node(&args->tree, index);
    const int32_t reference = node->children.at[child];
    for (int side = 0; side < 2; side++) {
        const PacketCorner corner = {
            {node->planes[0][side].at[child], node->planes[1][side].at[child], node->planes[2][side].at[child]},
            reference < 0 ? reference : place_of_low_corners(reference)};
        args->corners[place_of_low_corners(index) ^ side].of[child] = corner;
    }
}
