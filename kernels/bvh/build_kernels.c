#include "kernels/bvh/build_kernels.h"

#include "kernels/math/curve.h"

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

DEVICE Box cluster_box(const BvhRound *round, uint32_t cluster)
{
    return bvh_is_leaf(cluster) ? round->leaf_boxes[cluster & ~BVH_LEAF] : round->node_boxes[cluster];
}

enum { WINDOW = BVH_PAIRING_THREADS + 2 * BVH_REACH };

typedef struct {
    float low[3][WINDOW], high[3][WINDOW];
    uint32_t offers[BVH_PAIRING_THREADS]; /* the best so far: the cost above the step, a tie-break and the direction */
} Window;

/* Past either end stands a box that costs too much to join. */
DEVICE void window_load(Window *window, int at, const BvhRound *round, int64_t cluster)
{
    Box box = {vec3(-1e9f, -1e9f, -1e9f), vec3(1e9f, 1e9f, 1e9f)};
    if (cluster >= 0 && cluster < round->cluster_count)
        box = cluster_box(round, round->clusters[cluster]);
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        window->low[axis][at] = vec3_at(box.low, axis);
        window->high[axis][at] = vec3_at(box.high, axis);
    }
}

DEVICE float joint_size(const Window *window, int axis, int a, int b)
{
    return max_f(window->high[axis][a], window->high[axis][b]) - min_f(window->low[axis][a], window->low[axis][b]);
}

/* Rays count a little of the diagonal too, or boxes in a line would all cost nothing. */
DEVICE uint32_t joint_cost(const Window *window, int a, int b, float surface_weight)
{
    Vec3 size = vec3(joint_size(window, 0, a, b), joint_size(window, 1, a, b), joint_size(window, 2, a, b));
    return float_bits(fmaf(surface_weight, vec3_dot(size, vec3(size.y, size.z, size.x)), vec3_dot(size, size)));
}

DEVICE int offered_step(uint32_t offer)
{
    int step = (int)(offer & 0xff) / 4;
    return offer & 1 ? step : -step;
}

/* Clusters that choose each other become partners. Among equal costs the nearer wins, and even clusters choose the
 * next, so that a run of equal boxes pairs off at once. Costs are coarse: where they change smoothly, each cluster
 * would otherwise choose its next, and few would choose each other. */
GROUP_KERNEL(bvh_pair, round, group, BVH_PAIRING_THREADS, Window, window)
{
    int64_t first = group * BVH_PAIRING_SPAN - BVH_REACH;
    float surface_weight = round->purpose == BVH_FOR_RAYS ? 256 : 0;
    uint32_t coarse = ~0u << (round->purpose == BVH_FOR_RAYS ? 19 : 21);
    FOR_EACH_THREAD (thread) {
        for (int at = thread; at < WINDOW; at += BVH_PAIRING_THREADS)
            window_load(window, at, round, first - BVH_REACH + at);
        window->offers[thread] = 0xffff0000u | 4 | (thread + 1) % 2;
    }
    GROUP_SYNC();
    for (int step = 1; step <= BVH_REACH && !round->forced; step++) {
        FOR_EACH_THREAD (thread) {
            int at = thread + BVH_REACH;
            uint32_t before = joint_cost(window, at, at - step, surface_weight) & coarse;
            uint32_t after = joint_cost(window, at, at + step, surface_weight) & coarse;
            uint32_t odd = (uint32_t)(step > 1) | (thread & 1);
            uint32_t backward = before | (4 * step + 2 * (1 - odd)), forward = after | (4 * step + 2 * odd + 1);
            uint32_t best = backward < forward ? backward : forward;
            window->offers[thread] = best < window->offers[thread] ? best : window->offers[thread];
        }
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        int64_t cluster = first + thread;
        if (thread >= BVH_REACH && thread < BVH_REACH + BVH_PAIRING_SPAN && cluster <= round->cluster_count) {
            int choice = offered_step(window->offers[thread]);
            bool paired = offered_step(window->offers[thread + choice]) == -choice &&
                          max_i64(cluster, cluster + choice) < round->cluster_count && cluster + choice >= 0;
            round->partners[cluster] = (int8_t)(paired ? choice : 0);
            round->absorbed[cluster] = paired && choice < 0;
        }
    }
}

KERNEL(bvh_merge, round, i)
{
    int64_t partner = i + round->partners[i];
    if (partner < i)
        return;
    uint32_t cluster = round->clusters[i];
    if (partner > i) {
        uint32_t left = cluster, right = round->clusters[partner];
        BvhNode node = {left, right, 0, bvh_count(round->nodes, left) + bvh_count(round->nodes, right)};
        cluster = round->node_count + round->absorbed[partner];
        round->nodes[cluster] = node;
        round->node_boxes[cluster] = box_union(cluster_box(round, left), cluster_box(round, right));
    }
    round->next_clusters[i - round->absorbed[i]] = cluster;
}

DEVICE uint32_t place_child(const BvhPlaceArgs *args, uint32_t child, uint32_t first)
{
    if (!bvh_is_leaf(child)) {
        args->nodes[child].first = first;
        return child;
    }
    args->order[first] = child & ~BVH_LEAF;
    return BVH_LEAF | first;
}

KERNEL(bvh_place, args, i)
{
    BvhNode node = args->nodes[args->first_node + i];
    node.right = place_child(args, node.right, node.first + bvh_count(args->nodes, node.left));
    node.left = place_child(args, node.left, node.first);
    args->nodes[args->first_node + i] = node;
}
