/* Parallel locally-ordered clustering (Meister and Bittner 2018): sort along a curve, then in each round join the
 * clusters that are each other's cheapest partner among their neighbours in that order. Spans of that order
 * are joined apart from each other, much as in H-PLOC (Benthin et al. 2024). */
#include "kernels/bvh/build.h"

#include "kernels/backend/compute.h"
#include "kernels/bvh/build_kernels.h"

size_t bvh_bytes(int64_t count)
{
    return (size_t)count * (sizeof(uint32_t) + sizeof(BvhNode) + sizeof(Box) + sizeof(uint8_t));
}

size_t bvh_build_bytes(int64_t count)
{
    size_t sorting = (size_t)(count + 1) * (sizeof(uint64_t) + sizeof(uint32_t)) + compute_sort_bytes(8, count);
    size_t clustering = bvh_bytes(count) + (size_t)(count / BVH_SHRINKING + 1) * sizeof(uint32_t);
    return (size_t)count * sizeof(Box) + max_size(sorting, clustering);
}

/* The first clusters: one for each box that is not empty. */
static Status sort_leaves(Compute *compute, int64_t count, BvhTier *tier)
{
    BvhKeysArgs args = {.boxes = tier->leaf_boxes};
    TRY(DEVICE_NEW(compute, "tree keys", count, &args.keys));
    TRY(DEVICE_NEW(compute, "tree clusters", count, &args.clusters));
    TRY(DEVICE_NEW(compute, "tree count", 1, &args.empty_count));
    compute_fill(compute, args.empty_count, 0, sizeof(uint32_t));
    LAUNCH(compute, bvh_keys, count, &args);
    TRY(COMPUTE_SORT(compute, &args.keys, &args.clusters, count, 64));
    uint32_t empty_count;
    TRY(compute_download(compute, &empty_count, args.empty_count, sizeof empty_count));
    compute_free(compute, args.keys);
    compute_free(compute, args.empty_count);
    tier->clusters = args.clusters;
    tier->cluster_count = (uint32_t)count - empty_count;
    return STATUS_OK;
}

static Status join_tier(Compute *compute, BvhTier *tier)
{
    uint32_t left = bvh_clusters_after_tier(tier->cluster_count), *spent = tier->clusters;
    int64_t spans = divide_up(tier->cluster_count, BVH_SPAN);
    int64_t slice = min_i64(spans, compute->tuning->joined_spans);
    tier->most_height = BVH_MOST_DEPTH - bvh_halvings(left, 1);
    for (tier->first_span = 0; tier->first_span < spans; tier->first_span += (uint32_t)slice) {
        TRY(compute_progress(compute, 0));
        LAUNCH(compute, bvh_join, min_i64(slice, spans - tier->first_span), tier);
    }
    tier->cluster_count = left;
    tier->clusters = tier->next_clusters;
    tier->next_clusters = spent;
    return STATUS_OK;
}

static Status join_clusters(Compute *compute, BvhTier *tier)
{
    uint32_t *spare;
    TRY(DEVICE_NEW(compute, "tree clusters", bvh_clusters_after_tier(tier->cluster_count), &spare));
    tier->next_clusters = spare;
    while (tier->cluster_count > 1)
        TRY(join_tier(compute, tier));
    compute_free(compute, spare);
    return STATUS_OK;
}

Status bvh_build(Compute *compute, const Box *boxes, int64_t count, BvhPurpose purpose, Bvh *bvh)
{
    if (count > INT32_MAX)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "a target may have at most %d faces, segments or points; split it",
                    INT32_MAX);
    BvhTier tier = {.leaf_boxes = boxes, .purpose = purpose};
    TRY(sort_leaves(compute, count, &tier));
    *bvh = (Bvh){tier.cluster_count, tier.cluster_count > 1 ? tier.cluster_count - 2 : BVH_LEAF, tier.clusters};
    TRY(DEVICE_NEW(compute, "tree nodes", bvh->count, &bvh->nodes));
    TRY(DEVICE_NEW(compute, "tree boxes", bvh->count, &bvh->boxes));
    TRY(DEVICE_NEW(compute, "tree rounds", bvh->count, &bvh->rounds));
    tier.bvh = *bvh;
    TRY(join_clusters(compute, &tier));

    if (bvh->count == 1) {
        uint32_t only;
        TRY(compute_download(compute, &only, bvh->order, sizeof only));
        only &= ~BVH_LEAF;
        return compute_upload(compute, bvh->order, &only, sizeof only);
    }
    BvhPlaceArgs place = {.bvh = *bvh};
    BVH_PASS_DOWN(compute, bvh, bvh_place, &place);
    return STATUS_OK;
}

Status bvh_build_shape(Compute *compute, const Shape *shape, BvhPurpose purpose, Bvh *bvh)
{
    ShapeBoxesArgs args = {.shape = *shape};
    TRY(DEVICE_NEW(compute, "primitive boxes", shape->count, &args.boxes));
    LAUNCH(compute, shape_boxes, shape->count, &args);
    TRY(bvh_build(compute, args.boxes, shape->count, purpose, bvh));
    compute_free(compute, args.boxes);
    return STATUS_OK;
}

void bvh_free(Compute *compute, Bvh *bvh)
{
    compute_free(compute, bvh->order);
    compute_free(compute, bvh->nodes);
    compute_free(compute, bvh->boxes);
    compute_free(compute, bvh->rounds);
}

/* The tiers from the one that starts with this many clusters. */
static void pass_tiers(Compute *compute, const Bvh *bvh, uint32_t clusters, Kernel *kernel, BvhPass *args)
{
    if (clusters < 2)
        return;
    uint32_t left = bvh_clusters_after_tier(clusters);
    if (!args->upward)
        pass_tiers(compute, bvh, left, kernel, args);
    args->first_node = bvh->count - clusters;
    args->end_node = bvh->count - left;
    args->span_nodes = left > 1 ? BVH_SPAN_NODES : BVH_SPAN;
    compute_launch(compute, kernel, args, divide_up(clusters - left, args->span_nodes));
    if (args->upward)
        pass_tiers(compute, bvh, left, kernel, args);
}

void bvh_pass(Compute *compute, const Bvh *bvh, bool upward, Kernel *kernel, BvhPass *args)
{
    *args = (BvhPass){bvh->rounds, .upward = upward};
    pass_tiers(compute, bvh, bvh->count, kernel, args);
}
