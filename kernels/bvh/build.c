/* Parallel locally-ordered clustering (Meister and Bittner 2018): sort along a curve, then in each round join the
 * clusters that are each other's cheapest partner among their neighbours in that order. */
#include "kernels/bvh/build.h"

#include "kernels/backend/compute.h"
#include "kernels/bvh/build_kernels.h"

size_t bvh_bytes(int64_t count)
{
    return (size_t)count * (sizeof(uint32_t) + sizeof(BvhNode) + sizeof(Box));
}

size_t bvh_build_bytes(int64_t count)
{
    size_t sorting = (size_t)(count + 1) * (sizeof(uint64_t) + sizeof(uint32_t)) + compute_sort_bytes(8, count);
    size_t clustering = bvh_bytes(count) + (size_t)(count + 1) * (2 * sizeof(uint32_t) + 1) + compute_scan_bytes(count);
    return (size_t)count * sizeof(Box) + max_size(sorting, clustering);
}

/* The first clusters: one for each box that is not empty. */
static Status sort_leaves(Compute *compute, int64_t count, BvhRound *round)
{
    BvhKeysArgs args = {.boxes = round->leaf_boxes};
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
    round->clusters = args.clusters;
    round->cluster_count = (uint32_t)count - empty_count;
    return STATUS_OK;
}

/* A round usually joins away a quarter of the clusters, but nested or evenly growing boxes may yield one pair alone. A
 * forced round halves them. Forcing whenever they lag behind this schedule bounds both the depth and the time. */
static bool is_behind_schedule(const Bvh *bvh, uint32_t cluster_count)
{
    double for_time = 4.0 * bvh->count * pow(0.85, bvh->round_count);
    return cluster_count > fmin(for_time, ldexp(1, BVH_MOST_DEPTH - 1 - bvh->round_count));
}

static Status run_round(Compute *compute, BvhRound *round)
{
    int64_t count = round->cluster_count;
    LAUNCH(compute, bvh_pair, divide_up(count + 1, BVH_PAIRING_SPAN), round);
    TRY(compute_scan(compute, round->absorbed, round->absorbed, count + 1));
    LAUNCH(compute, bvh_merge, count, round);
    uint32_t pairs, *spent = round->clusters;
    TRY(compute_download(compute, &pairs, round->absorbed + count, sizeof pairs));
    round->node_count += pairs;
    round->cluster_count -= pairs;
    round->clusters = round->next_clusters;
    round->next_clusters = spent;
    return compute_progress(compute, 0);
}

static Status join_clusters(Compute *compute, BvhRound *round, Bvh *bvh)
{
    TRY(DEVICE_NEW(compute, "tree clusters", bvh->count, &round->next_clusters));
    TRY(DEVICE_NEW(compute, "tree partners", bvh->count + 1, &round->partners));
    TRY(DEVICE_NEW(compute, "tree pairs", bvh->count + 1, &round->absorbed));
    while (round->cluster_count > 1) {
        round->forced = is_behind_schedule(bvh, round->cluster_count);
        TRY(run_round(compute, round));
        bvh->round_starts[++bvh->round_count] = round->node_count;
    }
    compute_free(compute, round->next_clusters);
    compute_free(compute, round->partners);
    compute_free(compute, round->absorbed);
    return STATUS_OK;
}

Status bvh_build(Compute *compute, const Box *boxes, int64_t count, BvhPurpose purpose, Bvh *bvh)
{
    if (count > INT32_MAX)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "a target may have at most %d faces, segments or points; split it",
                    INT32_MAX);
    BvhRound round = {.leaf_boxes = boxes, .purpose = purpose};
    TRY(sort_leaves(compute, count, &round));
    *bvh = (Bvh){.count = round.cluster_count, .root = round.cluster_count > 1 ? round.cluster_count - 2 : BVH_LEAF};
    TRY(DEVICE_NEW(compute, "tree nodes", bvh->count, &bvh->nodes));
    TRY(DEVICE_NEW(compute, "tree boxes", bvh->count, &bvh->boxes));
    round.nodes = bvh->nodes;
    round.node_boxes = bvh->boxes;
    TRY(join_clusters(compute, &round, bvh));

    bvh->order = round.clusters;
    if (bvh->count == 1) {
        uint32_t only;
        TRY(compute_download(compute, &only, bvh->order, sizeof only));
        only &= ~BVH_LEAF;
        return compute_upload(compute, bvh->order, &only, sizeof only);
    }
    BvhPlaceArgs place = {.nodes = bvh->nodes, .order = bvh->order};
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
}

void bvh_pass(Compute *compute, const Bvh *bvh, bool upward, Kernel *kernel, uint32_t *args)
{
    for (int step = 0; step < bvh->round_count; step++) {
        int round = upward ? step : bvh->round_count - 1 - step;
        *args = bvh->round_starts[round];
        compute_launch(compute, kernel, args, bvh->round_starts[round + 1] - bvh->round_starts[round]);
    }
}
