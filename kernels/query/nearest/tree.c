/* Builds a NearestTree: drop copies, build a binary BVH (kernels/bvh/), store the primitives in its order, collapse
 * its small subtrees into leaves, and fit oriented boxes to the rest (fit_kernels.c). */
#include "kernels/query/nearest/tree.h"

#include "kernels/backend/compute.h"
#include "kernels/query/nearest/tree_kernels.h"

/* The nodes that a plan reserves. A balanced tree needs three quarters; a lopsided one gets larger leaves to fit. */
static int64_t most_nodes(int64_t count, int corners)
{
    return 2 * count / usual_leaf_size(corners) + 1;
}

NearestTreeBytes nearest_tree_bytes(int64_t count, int corners, bool has_offsets)
{
    size_t offset = has_offsets ? sizeof(float) : 0;
    size_t primitives = (size_t)count * ((size_t)corners * sizeof(Corner) + offset);
    size_t nodes = (size_t)most_nodes(count, corners);
    size_t held = primitives + nodes * (sizeof(NearestNode) + 2 * offset);
    size_t binary = (size_t)count * (sizeof(BvhNode) + sizeof(uint32_t));
    size_t listed = (nodes + 1) * (2 * sizeof(Subtree) + sizeof(uint32_t));
    size_t listing = primitives + binary + listed + compute_scan_bytes(count);
    size_t fitting = held + listed + (nodes + 2) * (sizeof(Extent) + sizeof(uint32_t));
    return (NearestTreeBytes){held, max_size(bvh_build_bytes(count), binary + primitives), max_size(listing, fitting)};
}

/* Copies that are dropped get an empty box. */
static Status box_first_copies(Compute *compute, const Shape *shape, const float *offsets, Box *boxes)
{
    int64_t mark = compute_mark(compute);
    CopiesArgs args = {*shape, offsets, .table_size = (uint32_t)min_i64(4 * shape->count, UINT32_MAX), .boxes = boxes};
    TRY(DEVICE_NEW(compute, "table of copies", args.table_size, &args.table));
    TRY(DEVICE_NEW(compute, "slots of copies", shape->count, &args.slots));
    compute_fill(compute, args.table, 0xff, args.table_size * sizeof *args.table);
    compute_fill(compute, args.slots, 0xff, (size_t)shape->count * sizeof *args.slots);
    LAUNCH(compute, copies_insert, shape->count, &args);
    if (shape->corners == 1) {
        compute_fill(compute, args.table, 0xff, args.table_size * sizeof *args.table);
        LAUNCH(compute, copies_find_second, shape->count, &args);
    }
    LAUNCH(compute, copies_drop, shape->count, &args);
    compute_free_since(compute, mark);
    return compute_progress(compute, 0);
}

static Status build_without_copies(Compute *compute, const Shape *shape, const float *offsets, Bvh *bvh)
{
    Box *boxes;
    TRY(DEVICE_NEW(compute, "primitive boxes", shape->count, &boxes));
    TRY(box_first_copies(compute, shape, offsets, boxes));
    compute_stage(compute, "cluster");
    TRY(bvh_build(compute, boxes, shape->count, BVH_FOR_DISTANCES, bvh));
    compute_free(compute, boxes);
    return STATUS_OK;
}

Status nearest_tree_begin(Compute *compute, const Shape *shape, const float *offsets, Copies copies, Bvh *bvh,
                          NearestTree *tree)
{
    TRY(copies == COPIES_KEPT ? bvh_build_shape(compute, shape, BVH_FOR_DISTANCES, bvh)
                              : build_without_copies(compute, shape, offsets, bvh));
    compute_stage(compute, "fit boxes");
    compute_free(compute, bvh->boxes);
    compute_free(compute, bvh->rounds);
    bvh->boxes = NULL;
    bvh->rounds = NULL;

    *tree = (NearestTree){.count = bvh->count, .root = BVH_LEAF, .corners = shape->corners};
    TRY(DEVICE_NEW(compute, "primitives", (int64_t)tree->count * tree->corners, &tree->primitives));
    if (offsets)
        TRY(DEVICE_NEW(compute, "offsets", tree->count, &tree->offsets));
    StorePrimitivesArgs args = {*shape, offsets, bvh->order, *tree};
    LAUNCH(compute, store_primitives, tree->count, &args);
    return STATUS_OK;
}

static Status number_nodes(Compute *compute, TreeNodesArgs *args)
{
    int64_t count = args->tree.count;
    compute_fill(compute, args->numbers, 0, (size_t)count * sizeof *args->numbers);
    LAUNCH(compute, mark_nodes, count - 1, args);
    TRY(compute_scan(compute, args->numbers, args->numbers, count));
    return compute_download(compute, &args->node_count, args->numbers + count - 1, sizeof args->node_count);
}

static Status list_nodes(Compute *compute, TreeNodesArgs *args)
{
    if (args->tree.count > args->leaf_size)
        TRY(number_nodes(compute, args));
    while (args->node_count > most_nodes(args->tree.count, args->tree.corners)) {
        args->leaf_size *= 2;
        TRY(number_nodes(compute, args));
    }
    if (args->node_count == 0)
        return STATUS_OK;
    TRY(DEVICE_NEW(compute, "subtrees", 2 * (int64_t)args->node_count, &args->subtrees));
    TRY(DEVICE_NEW(compute, "parents of nodes", args->node_count + 1, &args->parents));
    LAUNCH(compute, list_subtrees, args->tree.count - 1, args);
    return compute_progress(compute, 0);
}

static Status fit_nodes(Compute *compute, TreeNodesArgs *nodes)
{
    NearestTree *tree = &nodes->tree;
    int64_t count = nodes->node_count;
    TRY(DEVICE_NEW(compute, "oriented boxes", count, &tree->nodes));
    if (tree->offsets)
        TRY(DEVICE_NEW(compute, "largest offsets", 2 * count, &tree->max_offsets));

    int64_t mark = compute_mark(compute);
    FitArgs args = {*nodes};
    TRY(DEVICE_NEW(compute, "extents", count, &args.extents));
    TRY(DEVICE_NEW(compute, "parts", count + 1, &args.parts));
    TRY(DEVICE_NEW(compute, "part count", 1, &args.part_count));
    compute_fill(compute, args.extents, 0, (size_t)count * sizeof *args.extents);
    compute_fill(compute, args.part_count, 0, sizeof *args.part_count);
    LAUNCH(compute, fit_small_subtrees, divide_up(2 * count, FITTING_THREADS), &args);
    TRY(compute_progress(compute, 0));
    LAUNCH(compute, measure_large_subtrees, (count + 1) * THREADS_PER_PART, &args);
    LAUNCH(compute, fit_large_subtrees, count, &args);
    compute_free_since(compute, mark);
    return compute_download(compute, &tree->root, nodes->parents + count, sizeof tree->root);
}

Status nearest_tree_finish(Compute *compute, Bvh *bvh, NearestTree *tree)
{
    /* The order is no longer needed, so the nodes' numbers reuse its memory. */
    TreeNodesArgs args = {*bvh, bvh->order, usual_leaf_size(tree->corners), .tree = *tree};
    TRY(list_nodes(compute, &args));
    bvh_free(compute, bvh);
    if (args.node_count > 0)
        TRY(fit_nodes(compute, &args));
    compute_free(compute, args.subtrees);
    compute_free(compute, args.parents);
    *tree = args.tree;
    tree->leaf_size = args.leaf_size;
    return STATUS_OK;
}
