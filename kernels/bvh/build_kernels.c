#include "kernels/bvh/build_kernels.h"

#include "kernels/math/curve.h"

KERNEL(shape_vertices, args, i)
{
    args->vertices[i] = vec3_from(clamp_far_point(affine_point(&args->to_local, positions_get(args->given, i))));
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

/* What lies outside the cube sorts last, on a curve of its own, whose cells grow with the distance. */
DEVICE uint64_t key_of(Vec3 centre)
{
    float far = max_f(fabsf(centre.x), max_f(fabsf(centre.y), fabsf(centre.z)));
    bool is_outside = far > 1.01f;
    if (is_outside)
        centre = vec3_scale(centre, (4 + log2f(far)) / (32 * far));
    return (uint64_t)is_outside << 63 | morton_key(cell_of(centre.x), cell_of(centre.y), cell_of(centre.z));
}

KERNEL(bvh_keys, args, i)
{
    Box box = args->boxes[i];
    args->clusters[i] = BVH_LEAF | (uint32_t)i;
    if (box_is_empty(box)) {
        args->keys[i] = UINT64_MAX;
        atomic_add_u32(args->empty_count, 1);
    } else {
        args->keys[i] = key_of(box_centre(box));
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
