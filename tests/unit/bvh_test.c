#include "kernels/bvh/build.h"
#include "unit.h"

enum { MOST = 20000 };

static Box boxes[MOST], node_boxes[MOST];
static BvhNode nodes[MOST];
static uint32_t order[MOST];

/* Checks a subtree, and returns its depth. */
static int check_subtree(uint32_t reference, uint32_t first, Box *box, int *faults)
{
    *faults += bvh_first(nodes, reference) != first;
    if (bvh_is_leaf(reference)) {
        *box = boxes[order[first]];
        return 0;
    }
    BvhNode node = nodes[reference];
    Box left, right;
    int depth = max_i(check_subtree(node.left, first, &left, faults),
                      check_subtree(node.right, first + bvh_count(nodes, node.left), &right, faults));
    *box = box_union(left, right);
    *faults += node.count != bvh_count(nodes, node.left) + bvh_count(nodes, node.right);
    *faults += !vec3_equal(box->low, node_boxes[reference].low) || !vec3_equal(box->high, node_boxes[reference].high);
    return depth + 1;
}

static int build_and_check(int count, BvhPurpose purpose)
{
    Compute *compute = unit_compute();
    Box *device, whole;
    Bvh bvh;
    ASSERT_OK(compute_upload_new(compute, "boxes", boxes, (size_t)count * sizeof(Box), &device));
    ASSERT_OK(bvh_build(compute, device, count, purpose, &bvh));
    ck_assert_uint_le(compute->peak_bytes, bvh_build_bytes(count));
    ASSERT_OK(compute_download(compute, order, bvh.order, bvh.count * sizeof *order));
    ASSERT_OK(compute_download(compute, nodes, bvh.nodes, (bvh.count - 1) * sizeof *nodes));
    ASSERT_OK(compute_download(compute, node_boxes, bvh.boxes, (bvh.count - 1) * sizeof *node_boxes));

    int seen[MOST] = {0}, faults = 0, depth = check_subtree(bvh.root, 0, &whole, &faults);
    for (uint32_t i = 0; i < bvh.count; i++)
        seen[order[i]]++;
    for (int i = 0; i < count; i++)
        faults += seen[i] != !box_is_empty(boxes[i]);
    ck_assert_int_eq(faults, 0);
    ck_assert_uint_eq(bvh_count(nodes, bvh.root), bvh.count);
    ck_assert_int_le(depth, BVH_MOST_DEPTH);
    bvh_free(compute, &bvh);
    compute_free(compute, device);
    return depth;
}

static Box cube_at(Vec3 low, float size)
{
    return (Box){low, vec3_add(low, vec3(size, size, size))};
}

UNIT_TEST(a_tree_holds_each_box_once_and_leaves_out_empty_ones)
{
    uint64_t seed = 1;
    for (int i = 0; i < MOST; i++) {
        Vec3 low = vec3((float)unit_random(&seed), (float)unit_random(&seed), -(float)unit_random(&seed));
        boxes[i] = i % 7 ? cube_at(low, 0.01f) : box_empty();
    }
    const int counts[] = {2, 3, 4, 281, 598, 599, 600, 4800, MOST};
    for (int i = 0; i < COUNT_OF(counts); i++)
        ck_assert_int_le(build_and_check(counts[i], i % 2 ? BVH_FOR_RAYS : BVH_FOR_DISTANCES), 24);
}

UNIT_TEST(equal_boxes_make_a_balanced_tree)
{
    for (int i = 0; i < MOST; i++)
        boxes[i] = cube_at(vec3(0, 0, 0), 0.5f);
    ck_assert_int_eq(build_and_check(1 << 14, BVH_FOR_RAYS), 14);
}

UNIT_TEST(nested_boxes_do_not_make_a_chain)
{
    for (int i = 0; i < MOST; i++)
        boxes[i] = cube_at(vec3(0, 0, 0), powf(1e-6f, (float)i / MOST));
    build_and_check(MOST, BVH_FOR_DISTANCES);
}
