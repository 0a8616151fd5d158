/* Any hit for a packet: 32 parallel rays from neighbouring origins, which one warp takes through the tree together.
 * For .cu files only.
 *
 * Such rays meet nearly the same boxes. So a lane does not test its own ray against every box, but one box against
 * every ray, and gets a set of rays with a bit for each lane. One round of the warp opens 8 nodes of 4 children:
 *
 *       node stack  --- pop 8 --->  32 lanes, each with one child:  --- leaves --->  leaf stack
 *     (node, rays)  <-- nodes ----  which rays may meet its box?                    (leaf, rays)
 *                                                                                        |
 *     a ray that hits leaves the packet  <---  32 lanes, each with one (leaf, ray) pair --'
 *
 * A ray misses a box just if one of six axes separates them (Eisemann et al. 2007): x, y or z, if the box lies behind
 * the origin, or the cross product of the direction with one of those. Along each of the six, a ray is one number, its
 * key, and a box is an interval. The keys are sorted into 32 bins, and lane k keeps the set of the rays in bins 0 to k.
 * The rays within an interval then cost two shuffles:
 *
 *     bin             0   1    2     3     4   …            a box that covers bins 2 and 3 may be met by
 *     rays in it          a   b c          d                up_to_bin[3] & ~up_to_bin[1] = {b, c}
 *     up_to_bin      {}  {a} {abc} {abc} {abcd}
 *
 * Invariant: every leaf that an active ray may still hit is on a stack, or below a node that is, with that ray in its
 * set. All rounding errs towards meeting a box, and only trace.h's triangle test finds a hit. So the answers are those
 * of trace_any_hit. Every lane must make every call. */
#pragma once

#include "kernels/math/quick.h"
#include "kernels/math/warp.h"
#include "kernels/query/ray/trace.h"

enum {
    BINS = LANES,
    ROUND_NODES = LANES / RAY_NODE_WIDTH,
    NODE_STACK_SIZE = 128,
    WAITING_LEAVES = 16, /* leaves wait until there are more than this, which is about enough for 32 pairs */
    LEAF_STACK_START = ROUND_NODES + NODE_STACK_SIZE,
};

/* The rays' keys along one axis. key × scale + offset is 0 at the first bin and 1 at the last. The upper offset adds
 * the slack for rounding; the lower subtracts it, and one more bin. */
typedef struct {
    float scale, upper_offset, lower_offset;
    uint32_t up_to_bin;
} Bins;

/* A node or a leaf, and the rays that may meet its box. */
typedef struct __attribute__((aligned(8))) {
    int32_t reference;
    uint32_t rays;
} Visit;

/* A warp's shared memory. */
typedef struct {
    /* ROUND_NODES visits without rays, which pad a round that pops fewer; the node stack; and the leaf stack. */
    Visit visits[LEAF_STACK_START + WAITING_LEAVES + LANES];
    union {
        int32_t nearby[MOST_NEARBY_LEAVES][LANES]; /* the result of packet_nearby_leaves */
        struct {
            float4 segments[LANES]; /* each ray's permuted origin and reach */
            Visit assigned[LANES];  /* each leaf, at the first lane that gets one of its pairs */
        };
    };
} PacketMemory;

/* A lane's work in a round: one child, and the rays that met its parent. */
typedef struct {
    const PacketCorner *child;
    uint32_t rays;
} Task;

typedef struct {
    PacketMemory *memory;
    const PacketCorner *root_child; /* a lane always takes the same one of a node's children; this is the root's */
    Task first_task;
    Vec3 origin;      /* of this lane's ray */
    Bins along[3];    /* the keys are the origins' x, y and z */
    Bins across[3];   /* the keys are u[k] × coordinate k + v[k] × coordinate k + 1, which is constant on a ray */
    float u[3], v[3]; /* multiplied by the scale of their bins */
    uint32_t active;  /* the rays that have hit nothing so far */
    int node_count, leaf_count;
    int budget; /* of rounds; the packet gives up when they are spent */
} Packet;

typedef struct {
    float low[3], high[3];
    int32_t reference;
} ChildBox;

/* Adding 2²³ rounds to an integer in the low bits, and a shuffle reads only the lowest five. */
DEVICE int bin_at(float scaled_key)
{
    return (int)float_bits(fmaf(__saturatef(scaled_key), BINS - 1, 0x1p23f));
}

/* Spreads the active rays' keys, which are within ±8, over all bins but the first. */
DEVICE Bins bins_of(float key, bool is_active, float slack)
{
    const float to_positive = 16, margin = 0x1p-19f, bin_width = 1.0f / (BINS - 1);
    uint32_t ordered = float_bits(key + to_positive);
    float low = float_from_bits(lanes_min(is_active ? ordered : UINT32_MAX)) - to_positive - margin;
    float high = float_from_bits(lanes_max(is_active ? ordered : 0)) - to_positive + margin;
    float scale = (1 - 1.5f * bin_width) * quick_inverse(high - low), offset = fmaf(-low, scale, bin_width);
    int bin = bin_at(fmaf(key, scale, offset));
    Bins bins = {scale, fmaf(slack, scale, offset), fmaf(-slack, scale, offset - bin_width), ALL_LANES};
    UNROLL
    for (int bit = 1; bit < BINS; bit *= 2) { /* tests bin ≤ lane for all rays at once, from the lowest bit up */
        uint32_t without = __ballot_sync(ALL_LANES, !(bin & bit)), own = own_lane() & bit ? ALL_LANES : 0;
        bins.up_to_bin = (bins.up_to_bin & without) | (own & (bins.up_to_bin | without));
    }
    return bins;
}

DEVICE uint32_t rays_up_to(const Bins *bins, float scaled_key)
{
    return __shfl_sync(ALL_LANES, bins->up_to_bin, bin_at(scaled_key));
}

DEVICE uint32_t rays_at_most(const Bins *bins, float key)
{
    return rays_up_to(bins, fmaf(key, bins->scale, bins->upper_offset));
}

DEVICE uint32_t rays_at_least(const Bins *bins, float key)
{
    return ~rays_up_to(bins, fmaf(key, bins->scale, bins->lower_offset));
}

/* The high corner is in the other half of the cache line. */
DEVICE ChildBox child_load(const PacketCorner *low_corner)
{
    const float4 low = __ldg((const float4 *)low_corner);
    const float4 high = __ldg((const float4 *)((uintptr_t)low_corner ^ sizeof(PacketCorners)));
    return {{low.x, low.y, low.z}, {high.x, high.y, high.z}, (int32_t)float_bits(low.w)};
}

/* The rays that start in the box, or within a bin of it. */
DEVICE uint32_t rays_starting_in(const Packet *packet, const ChildBox *box)
{
    uint32_t rays = ALL_LANES;
    UNROLL
    for (int k = 0; k < 3; k++)
        rays &= rays_at_least(&packet->along[k], box->low[k]) & rays_at_most(&packet->along[k], box->high[k]);
    return rays;
}

/* The rays that no axis separates from the box. `octant` has a bit for each axis along which they descend, and
 * `travel`, unless it is NULL, leads from their origins to their ends. */
DEVICE uint32_t rays_meeting(const Packet *packet, const ChildBox *box, int octant, const Vec3 *travel, uint32_t skip)
{
    uint32_t rays = ALL_LANES;
    float near[3], far[3];
    UNROLL
    for (int k = 0; k < 3; k++) {
        const Bins *bins = &packet->along[k];
        bool descends = octant >> k & 1;
        near[k] = descends ? box->high[k] : box->low[k];
        far[k] = descends ? box->low[k] : box->high[k];
        uint32_t above_low = rays_at_least(bins, box->low[k]), below_high = rays_at_most(bins, box->high[k]);
        rays &= descends ? above_low : below_high;
        skip &= above_low & below_high; /* only a ray that starts in the box skips it */
        if (travel)
            rays &= descends ? rays_at_most(bins, near[k] - vec3_at(*travel, k))
                             : rays_at_least(bins, near[k] - vec3_at(*travel, k));
    }
    UNROLL
    for (int k = 0; k < 3; k++) {
        const Bins *bins = &packet->across[k];
        float greatest = fmaf(packet->u[k], far[k], fmaf(packet->v[k], near[(k + 1) % 3], bins->upper_offset));
        float least = fmaf(packet->u[k], near[k], fmaf(packet->v[k], far[(k + 1) % 3], bins->lower_offset));
        rays &= rays_up_to(bins, greatest) & ~rays_up_to(bins, least);
    }
    return rays & ~skip;
}

/* Rays in any direction would open the nodes around their origins, with most lanes idle. So those are opened once,
 * highest first, until each lane has a subtree: the entry point search of Reshetov, Soupikov and Hurley 2005. */
DEVICE Task find_first_task(const Packet *packet, const PacketCorners *nodes)
{
    int lane = own_lane();
    Task task = {&nodes->of[lane % RAY_NODE_WIDTH], lane < RAY_NODE_WIDTH ? ALL_LANES : 0};
    for (int busy = RAY_NODE_WIDTH; busy + RAY_NODE_WIDTH - 1 <= LANES; busy += RAY_NODE_WIDTH - 1) {
        ChildBox box = child_load(task.child);
        bool can_open = (rays_starting_in(packet, &box) & packet->active & task.rays) && box.reference > 0;
        int32_t opened = (int32_t)lanes_min(can_open ? (uint32_t)box.reference : UINT32_MAX);
        if (opened < 0)
            break;
        if (can_open && box.reference == opened)
            task = {&nodes[opened].of[0], ALL_LANES};
        else if (lane >= busy && lane < busy + RAY_NODE_WIDTH - 1)
            task = {&nodes[opened].of[lane - busy + 1], ALL_LANES};
    }
    return task;
}

/* A packet keeps its origins for any number of directions. Active ones are within two TREE_RADIUS of the centre. */
DEVICE Packet packet_begin(const RayTree *tree, PacketMemory *memory, Vec3 origin, bool is_active, int budget)
{
    Packet packet = {.memory = memory,
                     .root_child = &tree->packet_nodes->of[own_lane() % RAY_NODE_WIDTH],
                     .origin = origin,
                     .active = __ballot_sync(ALL_LANES, is_active),
                     .budget = budget};
    if (own_lane() < ROUND_NODES)
        memory->visits[own_lane()] = {};
    float slack = float_from_bits(lanes_max(is_active ? float_bits(box_slack(origin)) : 0));
    UNROLL
    for (int k = 0; k < 3; k++)
        packet.along[k] = bins_of(vec3_at(origin, k), is_active, slack);
    packet.first_task = find_first_task(&packet, tree->packet_nodes);
    return packet;
}

/* Ends a round: each lane's child goes on its stack, if an active ray may meet it. */
DEVICE void push_children(Packet *packet, int32_t reference, uint32_t rays)
{
    const Visit visit = {reference, rays & packet->active};
    bool is_leaf = reference < 0;
    uint32_t nodes = __ballot_sync(ALL_LANES, visit.rays && !is_leaf);
    uint32_t leaves = __ballot_sync(ALL_LANES, visit.rays && is_leaf);
    int top = ROUND_NODES + (is_leaf ? NODE_STACK_SIZE + packet->leaf_count : packet->node_count);
    int place = top + lanes_before(is_leaf ? leaves : nodes);
    __syncwarp();
    if (visit.rays)
        packet->memory->visits[place] = visit;
    __syncwarp();
    packet->node_count += __popc(nodes);
    packet->leaf_count += __popc(leaves);
    packet->budget--;
}

/* Whether there are nodes to open, and room on the stack for their children. */
DEVICE bool can_pop(const Packet *packet)
{
    return packet->node_count > 0 && packet->node_count - ROUND_NODES + LANES <= NODE_STACK_SIZE;
}

/* Begins a round: four lanes take the children of each of the top eight nodes. */
DEVICE Task pop_task(Packet *packet)
{
    Visit parent = packet->memory->visits[packet->node_count + own_lane() / RAY_NODE_WIDTH];
    packet->node_count = max(packet->node_count - ROUND_NODES, 0);
    return {packet->root_child + (uint64_t)(uint32_t)parent.reference * RAY_NODE_WIDTH, parent.rays};
}

/* Lists the leaves that each ray starts in, in memory->nearby, until the next call on the packet. Returns how many
 * this lane has. If that is above MOST_NEARBY_LEAVES, its list is of no use. */
DEVICE int packet_nearby_leaves(Packet *packet)
{
    int count = 0;
    packet->node_count = 0;
    for (Task task = packet->first_task;; task = pop_task(packet)) {
        ChildBox box = child_load(task.child);
        packet->leaf_count = 0;
        push_children(packet, box.reference, rays_starting_in(packet, &box) & task.rays);
        for (int i = 0; i < packet->leaf_count; i++) {
            Visit leaf = packet->memory->visits[LEAF_STACK_START + i];
            if (leaf.rays >> own_lane() & 1)
                packet->memory->nearby[count++ % (uint32_t)MOST_NEARBY_LEAVES][own_lane()] = leaf.reference;
        }
        if (!can_pop(packet) || packet->budget < 0)
            return packet->node_count ? INT32_MAX : count;
    }
}

/* The position of the set bit that has n set bits above it. */
DEVICE int nth_highest_bit(uint32_t bits, int n)
{
    int position = 0;
    UNROLL
    for (int width = 16; width > 0; width /= 2)
        position = __popc(bits >> (position + width)) > n ? position + width : position;
    return position;
}

/* Takes up to 32 pairs of a leaf and an active ray off the leaf stack, and tests one in each lane. Lane i reads the
 * i-th leaf from the top, and a running sum of their rays tells which run of lanes gets that leaf's pairs. */
DEVICE void test_leaves(Packet *packet, const RayTree *tree, const RayHeading *heading)
{
    const int lane = own_lane();
    Visit *leaves = &packet->memory->visits[LEAF_STACK_START], leaf = leaves[packet->leaf_count - 1 - lane];
    leaf.rays &= lane < packet->leaf_count ? packet->active : 0;
    const int run_end = lanes_running_sum(__popc(leaf.rays)), run_start = run_end - __popc(leaf.rays);
    const bool has_run = leaf.rays && run_start < LANES;
    if (has_run)
        packet->memory->assigned[run_start] = leaf;
    const int place_in_run = __clz(lanes_or(has_run ? 1u << run_start : 0) << (LANES - 1 - lane));
    packet->leaf_count = max(packet->leaf_count - __popc(__ballot_sync(ALL_LANES, run_end <= LANES)), 0);
    __syncwarp();

    uint32_t hit = 0;
    if (lane < __shfl_sync(ALL_LANES, run_end, LANES - 1)) {
        const Visit own = packet->memory->assigned[lane - place_in_run];
        const int ray = nth_highest_bit(own.rays, place_in_run);
        const uint32_t later_rays = own.rays & ((1u << ray) - 1);
        if (lane == LANES - 1 && later_rays) /* the last leaf stays on the stack for the rays that got no lane */
            leaves[packet->leaf_count - 1].rays = later_rays;
        const float4 segment = packet->memory->segments[ray];
        hit = (uint32_t)leaf_blocks(tree, own.reference, heading, vec3(segment.x, segment.y, segment.z), segment.w)
              << ray;
    }
    packet->active &= ~lanes_or(hit);
    __syncwarp();
}

/* Takes rounds until enough leaves wait. It is compiled for each octant, so that a round need not choose between a
 * box's corners: each level of the template settles one bit of it. */
template <int OCTANT = 0, int BIT = 4>
DEVICE void open_nodes(Packet *packet, Task task, int octant, const Vec3 *travel, uint32_t skip_nearby)
{
    if constexpr (BIT > 0) {
        if (octant & BIT)
            open_nodes<OCTANT | BIT, BIT / 2>(packet, task, octant, travel, skip_nearby);
        else
            open_nodes<OCTANT, BIT / 2>(packet, task, octant, travel, skip_nearby);
    } else {
        for (;; task = pop_task(packet)) {
            ChildBox box = child_load(task.child);
            uint32_t rays = rays_meeting(packet, &box, OCTANT, travel, box.reference < 0 ? skip_nearby : 0);
            push_children(packet, box.reference, rays & task.rays);
            if ((packet->leaf_count > WAITING_LEAVES) | !can_pop(packet))
                return;
        }
    }
}

/* Traces packet->active along one direction, from `start` to `end`, and takes the rays that hit out of it. Those in
 * `skip_nearby` are known to miss their nearby leaves. Returns false if it gave up, for lack of budget or stack: the
 * rays that are still active are then undecided. */
template <bool HAS_END>
DEVICE bool packet_any_hit(Packet *packet, const RayTree *tree, const RayHeading *heading, float start, float end,
                           uint32_t skip_nearby)
{
    const RaySegment own = segment_of(packet->origin, heading, start, end);
    packet->memory->segments[own_lane()] = {own.permuted_origin.x, own.permuted_origin.y, own.permuted_origin.z,
                                            own.reach};
    const float slack = 0x1p-16f; /* twice the greatest box_slack */
    uint32_t signs = 0;
    UNROLL
    for (int k = 0; k < 3; k++) { /* the signs of u and v put a box's greatest key at far[k] and near[k + 1] */
        float along = vec3_at(heading->direction, k), next = vec3_at(heading->direction, (k + 1) % 3);
        float u = copysignf(next, along), v = -copysignf(along, next);
        float key = fmaf(u, vec3_at(packet->origin, k), v * vec3_at(packet->origin, (k + 1) % 3));
        packet->across[k] = bins_of(key, packet->active >> own_lane() & 1, slack);
        packet->u[k] = u * packet->across[k].scale;
        packet->v[k] = v * packet->across[k].scale;
        signs |= float_bits(along) >> 31 << k;
    }
    const int octant = (int)lanes_max(signs); /* tells the compiler that all lanes take the same branch */
    const Vec3 travel = vec3_scale(heading->direction, 1.001f * end);

    packet->node_count = packet->leaf_count = 0;
    for (Task task = packet->first_task;; task = pop_task(packet)) {
        open_nodes(packet, task, octant, HAS_END ? &travel : NULL, skip_nearby);
        for (; packet->leaf_count > (packet->node_count ? WAITING_LEAVES : 0); packet->budget -= 2) {
            test_leaves(packet, tree, heading);
            if (!packet->active)
                return true;
        }
        if (!can_pop(packet) || packet->budget < 0)
            return !packet->node_count;
    }
}
