/* One tier of the build: a group of threads joins the clusters of one span in its shared memory. In each round, every
 * cluster chooses the neighbour with which it makes the smallest box; those that choose each other become a node; and
 * the clusters that remain close up, in the same order.
 *
 *     A → B ⇄ C   D ⇄ E ← F        becomes        A  (BC)  (DE)  F
 */
#include "kernels/bvh/build_kernels.h"

#define SEARCH_RADIUS 8 /* how many clusters to either side are tried as partners */
enum { WORDS = BVH_SPAN / 32 };

/* FOR_EACH_THREAD, over the clusters that are left. */
#ifdef __CUDACC__
#define FOR_EACH_CLUSTER(at, count) for (int at = threadIdx.x, once_ = at < (count); once_; once_ = 0)
#else
#define FOR_EACH_CLUSTER(at, count) for (int at = 0; at < (count); at++)
#endif

typedef struct {
    Box box;
    uint32_t reference, count, height;
} Cluster;

typedef struct {
    float low[3][SEARCH_RADIUS + BVH_SPAN + SEARCH_RADIUS], high[3][SEARCH_RADIUS + BVH_SPAN + SEARCH_RADIUS];
    uint32_t references[BVH_SPAN], counts[BVH_SPAN];
    uint8_t heights[BVH_SPAN];
    int8_t choices[BVH_SPAN]; /* how far along the cluster is that each would join */
    uint32_t seconds[WORDS];  /* a bit for the second of each pair */
    int seconds_before[WORDS + 1];
    uint32_t tallest;
} Span;

DEVICE void span_set_box(Span *span, int at, Box box)
{
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        span->low[axis][SEARCH_RADIUS + at] = vec3_at(box.low, axis);
        span->high[axis][SEARCH_RADIUS + at] = vec3_at(box.high, axis);
    }
}

/* Beyond both ends of the span lie huge boxes, which no cluster chooses. */
DEVICE void span_set_sentinel(Span *span, int at)
{
    Box huge = {vec3(-1e9f, -1e9f, -1e9f), vec3(1e9f, 1e9f, 1e9f)};
    span_set_box(span, at, huge);
}

DEVICE void span_set(Span *span, int at, Cluster cluster)
{
    span_set_box(span, at, cluster.box);
    span->references[at] = cluster.reference;
    span->counts[at] = cluster.count;
    span->heights[at] = (uint8_t)cluster.height;
    if (cluster.height > *(volatile uint32_t *)&span->tallest)
        atomic_max_u32(&span->tallest, cluster.height);
}

DEVICE Cluster span_get(const Span *span, int at)
{
    Box box = {
        vec3(span->low[0][SEARCH_RADIUS + at], span->low[1][SEARCH_RADIUS + at], span->low[2][SEARCH_RADIUS + at]),
        vec3(span->high[0][SEARCH_RADIUS + at], span->high[1][SEARCH_RADIUS + at], span->high[2][SEARCH_RADIUS + at])};
    Cluster cluster = {box, span->references[at], span->counts[at], span->heights[at]};
    return cluster;
}

DEVICE Cluster cluster_load(const BvhTier *tier, uint32_t reference)
{
    if (bvh_is_leaf(reference)) {
        Cluster leaf = {tier->leaf_boxes[reference & ~BVH_LEAF], reference, 1, 0};
        return leaf;
    }
    BvhNode node = tier->bvh.nodes[reference];
    Cluster cluster = {tier->bvh.boxes[reference], reference, node.count, node.first};
    return cluster;
}

DEVICE Cluster clusters_join(const Bvh *bvh, uint32_t reference, int round, Cluster left, Cluster right)
{
    Cluster both = {box_union(left.box, right.box), reference, left.count + right.count,
                    (left.height > right.height ? left.height : right.height) + 1};
    BvhNode node = {left.reference, right.reference, both.height, both.count};
    bvh->nodes[reference] = node;
    bvh->boxes[reference] = both.box;
    bvh->rounds[reference] = (uint8_t)round;
    return both;
}

DEVICE float joint_size(const Span *span, int axis, int a, int b)
{
    const float *low = span->low[axis] + SEARCH_RADIUS, *high = span->high[axis] + SEARCH_RADIUS;
    return max_f(high[a], high[b]) - min_f(low[a], low[b]);
}

/* Rays count a little of the diagonal too, or boxes in a line would all cost nothing. Costs are coarse: where they
 * change smoothly, each cluster would otherwise choose its next, and few would choose each other. */
DEVICE uint32_t joint_cost(const Span *span, int a, int b, BvhPurpose purpose)
{
    Vec3 size = vec3(joint_size(span, 0, a, b), joint_size(span, 1, a, b), joint_size(span, 2, a, b));
    if (purpose == BVH_FOR_DISTANCES)
        return float_bits(vec3_dot(size, size)) & ~0u << 21;
    return float_bits(fmaf(256, vec3_dot(size, vec3(size.y, size.z, size.x)), vec3_dot(size, size))) & ~0u << 19;
}

/* Among equal costs the nearer wins, and even clusters choose the next, so that a run of equal boxes pairs off at once.
 * An offer is the cost above the step, that tie-break and the direction. */
DEVICE int cheapest_step(const Span *span, int at, BvhPurpose purpose)
{
    uint32_t best = UINT32_MAX;
    UNROLL
    for (int step = 1; step <= SEARCH_RADIUS; step++) {
        uint32_t odd = (uint32_t)(step > 1) | (at & 1);
        uint32_t backward = joint_cost(span, at, at - step, purpose) | (4 * step + 2 * (1 - odd));
        uint32_t forward = joint_cost(span, at, at + step, purpose) | (4 * step + 2 * odd + 1);
        best = backward < best ? backward : best;
        best = forward < best ? forward : best;
    }
    int step = (int)(best & 0xff) / 4;
    return best & 1 ? step : -step;
}

/* In a forced round each cluster pairs with its neighbour, whatever that costs. */
DEVICE void choose_partners(Span *span, int count, BvhPurpose purpose, bool forced)
{
    if (forced) {
        FOR_EACH_CLUSTER (at, count)
            span->choices[at] = at & 1 ? -1 : 1;
    } else if (purpose == BVH_FOR_DISTANCES) {
        FOR_EACH_CLUSTER (at, count)
            span->choices[at] = (int8_t)cheapest_step(span, at, BVH_FOR_DISTANCES);
    } else {
        FOR_EACH_CLUSTER (at, count)
            span->choices[at] = (int8_t)cheapest_step(span, at, BVH_FOR_RAYS);
    }
    FOR_EACH_CLUSTER (word, WORDS)
        span->seconds[word] = 0;
    GROUP_SYNC();
}

/* Clusters that choose each other are partners. One that has none is its own. */
DEVICE int partner_of(const Span *span, int count, int at)
{
    int chosen = at + span->choices[at];
    return chosen >= 0 && chosen < count && chosen + span->choices[chosen] == at ? chosen : at;
}

DEVICE void count_pairs(Span *span, int count)
{
    FOR_EACH_CLUSTER (at, count)
        if (partner_of(span, count, at) < at)
            atomic_add_u32(&span->seconds[at / 32], 1u << at % 32);
    GROUP_SYNC();
    FOR_EACH_CLUSTER (word, WORDS + 1) {
        int before = 0;
        UNROLL
        for (int earlier = 0; earlier < WORDS; earlier++)
            before += earlier < word ? count_ones_u32(span->seconds[earlier]) : 0;
        span->seconds_before[word] = before;
    }
    GROUP_SYNC();
}

DEVICE int pairs_before(const Span *span, int at)
{
    return span->seconds_before[at / 32] + count_ones_u32(span->seconds[at / 32] & ((1u << at % 32) - 1));
}

/* Makes nodes of the first `pairs` pairs, and closes up the gaps. */
DEVICE void join_pairs(Span *span, int count, int pairs, const Bvh *bvh, uint32_t first_node, int round)
{
    const int group_threads = BVH_SPAN;
    PER_THREAD(Cluster, cluster);
    PER_THREAD(int, place);
    FOR_EACH_CLUSTER (at, count) {
        int partner = partner_of(span, count, at), pair = pairs_before(span, max_i(at, partner));
        MINE(cluster, at) = span_get(span, at);
        MINE(place, at) = partner < at && pair < pairs ? -1 : at - min_i(pairs_before(span, at), pairs);
        if (partner > at && pair < pairs)
            MINE(cluster, at) =
                clusters_join(bvh, first_node + (uint32_t)pair, round, MINE(cluster, at), span_get(span, partner));
    }
    GROUP_SYNC();
    FOR_EACH_CLUSTER (at, count) {
        if (MINE(place, at) >= 0)
            span_set(span, MINE(place, at), MINE(cluster, at));
    }
    FOR_EACH_CLUSTER (at, SEARCH_RADIUS)
        span_set_sentinel(span, count - pairs + at);
    GROUP_SYNC();
}

DEVICE void span_load(Span *span, int count, const BvhTier *tier, const uint32_t *references)
{
    FOR_EACH_CLUSTER (at, SEARCH_RADIUS) {
        span_set_sentinel(span, at - SEARCH_RADIUS);
        span_set_sentinel(span, count + at);
        if (at == 0)
            span->tallest = 0;
    }
    GROUP_SYNC();
    FOR_EACH_CLUSTER (at, count)
        span_set(span, at, cluster_load(tier, references[at]));
    GROUP_SYNC();
}

/* A round usually joins away a quarter of the clusters, but nested or evenly growing boxes may yield one pair alone. A
 * forced round halves them. Forcing whenever they lag behind a schedule bounds the time, and likewise the height. */
PACKED_GROUP_KERNEL(bvh_join, tier, group, BVH_SPAN, 2, Span, span)
{
    uint32_t number = tier->first_span + (uint32_t)group;
    uint32_t node = tier->bvh.count - tier->cluster_count + number * BVH_SPAN_NODES;
    int count = (int)min_i64(tier->cluster_count - number * BVH_SPAN, BVH_SPAN);
    int target = tier->cluster_count > BVH_SPAN ? (int)divide_up(count, BVH_SHRINKING) : 1;
    span_load(span, count, tier, tier->clusters + (size_t)number * BVH_SPAN);
    for (int round = 0, scheduled = 4 * BVH_SPAN; count > target; round++, scheduled -= scheduled / 8 + 1) {
        bool too_tall = (int)span->tallest + bvh_halvings((uint32_t)count, (uint32_t)target) >= tier->most_height;
        choose_partners(span, count, tier->purpose, too_tall || count > scheduled);
        count_pairs(span, count);
        int pairs = min_i(span->seconds_before[WORDS], count - target);
        join_pairs(span, count, pairs, &tier->bvh, node, round);
        node += (uint32_t)pairs;
        count -= pairs;
    }
    FOR_EACH_CLUSTER (at, count)
        tier->next_clusters[number * (BVH_SPAN / BVH_SHRINKING) + (uint32_t)at] = span->references[at];
}
