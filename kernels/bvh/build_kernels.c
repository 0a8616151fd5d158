#include "kernels/bvh/build_kernels.h"

#include "kernels/math/curve.h"

KERNEL(shape_vertices, args, i)
{
    args->vertices[i] = vec3_from(affine_point(&args->to_local, positions_get(args->given, i)));
}

KERNEL(shape_boxes, args, i)
{
    args->boxes[i] = shape_box(&args->shape, i);
}

DEVICE uint32_t cell_of(float coordinate)
{
    const float half = 1 << 20;
    return (uint32_t)clamp_f(fmaf(coordinate, half, half), 0, 2 * half - 1);
}

KERNEL(bvh_keys, args, i)
{
    Box box = args->boxes[i];
    Vec3 centre = box_centre(box);
    args->clusters[i] = BVH_LEAF | (uint32_t)i;
    if (box_is_empty(box)) {
        args->keys[i] = UINT64_MAX;
        atomic_add_u32(args->empty_count, 1);
    } else {
        args->keys[i] = morton_key(cell_of(centre.x), cell_of(centre.y), cell_of(centre.z));
    }
}

DEVICE uint32_t place_child(const Bvh *bvh, uint32_t child, uint32_t first)
{
    if (!bvh_is_leaf(child)) {
        bvh->nodes[child].first = first;
        return child;
    }
    bvh->order[first] = child & ~BVH_LEAF;
    return BVH_LEAF | first;
}

BVH_PASS_KERNEL(bvh_place, args, index)
{
    const Bvh *bvh = &args->bvh;
    BvhNode node = bvh->nodes[index];
    node.first = index == bvh->root ? 0 : node.first;
    node.right = place_child(bvh, node.right, node.first + bvh_count(bvh->nodes, node.left));
    node.left = place_child(bvh, node.left, node.first);
    bvh->nodes[index] = node;
}
