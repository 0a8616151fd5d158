/* A warp's 32 parallel rays, walking the tree as one. In a round, each lane takes another box and sieves all the rays
 * through it. The pairs of a ray and a leaf that remain are dealt out evenly, and get the tracer's own test. For .cu
 * files only. */
#pragma once

#include "kernels/query/ray/occlusion.h"
#include "kernels/query/ray/sieve.h"
#include "kernels/sky/mesh/nearby.h"

enum {
    ROUND_NODES = LANES / RAY_NODE_WIDTH,
    NODE_ROOM = 128,
    WAITING_LEAVES = 16, /* about enough for 32 pairs */
    FIRST_LEAF = ROUND_NODES + NODE_ROOM,
    LEAF_ROOM = WAITING_LEAVES + LANES,
};

typedef struct __attribute__((aligned(8))) {
    int32_t reference;
    uint32_t rays;
} Visit;

typedef struct {
    Visit visits[FIRST_LEAF + LEAF_ROOM]; /* a round's worth without rays, the stack of nodes, and that of leaves */
    union {
        int32_t nearby[MOST_NEARBY_LEAVES][LANES];
        struct {
            float4 origins[LANES]; /* permuted, and with the reach */
            Visit dealt[LANES];    /* each leaf, at the first lane that gets one of its pairs */
        };
    };
} BeamMemory;

typedef struct {
    BeamMemory *memory;
    const BeamCorner *own_corner; /* of the root: in a round, a lane always takes the same child */
    int node_count, leaf_count;
    int credit; /* rounds that it may still take */
    uint32_t open;
} Beam;

DEVICE Beam beam_begin(const RayTree *tree, BeamMemory *memory, int credit, uint32_t open)
{
    const BeamCorner *own_corner = &tree->beam_nodes->of[own_lane() % RAY_NODE_WIDTH];
    asm("" : "+l"(own_corner)); /* or it is worked out again in every round */
    if (own_lane() < ROUND_NODES)
        memory->visits[own_lane()] = {};
    return {.memory = memory, .own_corner = own_corner, .credit = credit, .open = open};
}

/* What a lane tests in a round: a child, for the rays that met its parent. */
typedef struct {
    const BeamCorner *child;
    uint32_t rays;
} Branch;

/* Cuts the tree into a branch for each lane, by opening the nodes around the eyes, which every ray would enter. */
DEVICE Branch cut_around_eyes(const BeamCorners *nodes, const Sieve *sieve, uint32_t eyes)
{
    int lane = own_lane();
    Branch branch = {&nodes->of[lane % RAY_NODE_WIDTH], lane < RAY_NODE_WIDTH ? ALL_LANES : 0};
    for (int count = RAY_NODE_WIDTH; count + RAY_NODE_WIDTH - 1 <= LANES; count += RAY_NODE_WIDTH - 1) {
        Child child = child_load(branch.child);
        bool opens = (sieve_eyes(sieve, &child) & eyes & branch.rays) && child.reference > 0;
        int32_t highest = (int32_t)lanes_min(opens ? (uint32_t)child.reference : UINT32_MAX);
        if (highest < 0)
            break;
        if (opens && child.reference == highest)
            branch = {&nodes[highest].of[0], ALL_LANES};
        else if (lane >= count && lane < count + RAY_NODE_WIDTH - 1)
            branch = {&nodes[highest].of[lane - count + 1], ALL_LANES};
    }
    return branch;
}

/* Ends a round. */
DEVICE void push_visits(Beam *beam, Visit visit)
{
    bool is_leaf = visit.reference < 0;
    uint32_t nodes = __ballot_sync(ALL_LANES, visit.rays && !is_leaf);
    uint32_t leaves = __ballot_sync(ALL_LANES, visit.rays && is_leaf);
    int place = ROUND_NODES + (is_leaf ? NODE_ROOM + beam->leaf_count : beam->node_count) +
                lanes_before(is_leaf ? leaves : nodes);
    __syncwarp();
    if (visit.rays)
        beam->memory->visits[place] = visit;
    __syncwarp();
    beam->node_count += __popc(nodes);
    beam->leaf_count += __popc(leaves);
    beam->credit--;
}

/* There are nodes to open, and room for their children. */
DEVICE bool can_take_round(const Beam *beam)
{
    return (uint32_t)beam->node_count - 1 < NODE_ROOM - LANES + ROUND_NODES;
}

DEVICE Branch pop_branches(Beam *beam)
{
    Visit parent = beam->memory->visits[beam->node_count + own_lane() / RAY_NODE_WIDTH];
    beam->node_count = max(beam->node_count - ROUND_NODES, 0);
    return {beam->own_corner + (uint64_t)(uint32_t)parent.reference * RAY_NODE_WIDTH, parent.rays};
}

/* Lists the leaves that sieve_eyes puts around each eye. Returns how many this lane has, which may be too many. */
DEVICE int list_nearby(Beam *beam, const Sieve *sieve, Branch branch)
{
    int count = 0;
    for (beam->node_count = 0;; branch = pop_branches(beam)) {
        Child child = child_load(branch.child);
        beam->leaf_count = 0;
        push_visits(beam, {child.reference, sieve_eyes(sieve, &child) & branch.rays & beam->open});
        for (int i = 0; i < beam->leaf_count; i++) {
            Visit leaf = beam->memory->visits[FIRST_LEAF + i];
            if (leaf.rays >> own_lane() & 1)
                beam->memory->nearby[count++ % (uint32_t)MOST_NEARBY_LEAVES][own_lane()] = leaf.reference;
        }
        if (!can_take_round(beam) || beam->credit < 0)
            return beam->node_count ? INT32_MAX : count;
    }
}

/* Counted from the highest, and from 0. */
DEVICE int nth_set_bit(uint32_t bits, int n)
{
    int position = 0;
    UNROLL
    for (int width = LANES / 2; width > 0; width /= 2) {
        int tried = position + width;
        position = __popc(bits >> tried) > n ? tried : position;
    }
    return position;
}

typedef struct {
    int32_t leaf; /* NOTHING for a lane that gets no pair */
    int ray;
} Pair;

/* Takes the first 32 pairs of a leaf and a ray that is still open off the stack. */
DEVICE Pair deal_pairs(Beam *beam)
{
    const int lane = own_lane();
    Visit *leaves = &beam->memory->visits[FIRST_LEAF], offered = leaves[beam->leaf_count - 1 - lane];
    offered.rays &= lane < beam->leaf_count ? beam->open : 0;
    const int end = lanes_running_sum(__popc(offered.rays)), first = end - __popc(offered.rays);
    const bool is_dealt = offered.rays && first < LANES;
    if (is_dealt)
        beam->memory->dealt[first] = offered;
    const int within_leaf = __clz(lanes_or(is_dealt ? 1u << first : 0) << (LANES - 1 - lane));
    beam->leaf_count = max(beam->leaf_count - __popc(__ballot_sync(ALL_LANES, end <= LANES)), 0);
    __syncwarp();
    if (lane >= __shfl_sync(ALL_LANES, end, LANES - 1))
        return {NOTHING};
    const Visit dealt = beam->memory->dealt[lane - within_leaf];
    const int ray = nth_set_bit(dealt.rays, within_leaf);
    const uint32_t left = dealt.rays & ((1u << ray) - 1);
    if (lane == LANES - 1 && left)
        leaves[beam->leaf_count - 1].rays = left;
    return {dealt.reference, ray};
}

DEVICE void test_pairs(Beam *beam, const RayTree *tree, const RayHeading *heading)
{
    const Pair pair = deal_pairs(beam);
    bool blocks = false;
    if (pair.leaf != NOTHING) {
        const float4 origin = beam->memory->origins[pair.ray];
        blocks = leaf_blocks(tree, pair.leaf, heading, vec3(origin.x, origin.y, origin.z), origin.w);
    }
    beam->open &= ~lanes_or((uint32_t)blocks << pair.ray);
    __syncwarp();
}

/* Until enough leaves wait. Compiled for each octant, a round need not choose between a box's corners. */
template <int octant>
DEVICE void take_rounds(Beam *beam, const Sieve *sieve, Branch branch, uint32_t spared, const Vec3 *travel)
{
    for (;; branch = pop_branches(beam)) {
        Child child = child_load(branch.child);
        uint32_t rays = sieve_rays(sieve, octant, &child, child.reference < 0 ? spared : 0);
        if (travel)
            rays &= sieve_ends(sieve, octant, &child, *travel);
        push_visits(beam, {child.reference, rays & branch.rays & beam->open});
        if ((beam->leaf_count > WAITING_LEAVES) | !can_take_round(beam))
            return;
    }
}

template <int first = 0, int count = 8, typename... Arguments>
DEVICE void take_rounds_in(int octant, Arguments... arguments)
{
    if constexpr (count == 1)
        take_rounds<first>(arguments...);
    else if (octant & count / 2)
        take_rounds_in<first + count / 2, count / 2>(octant, arguments...);
    else
        take_rounds_in<first, count / 2>(octant, arguments...);
}

/* `spared` rays are known to miss the leaves around their eyes. False if it gave up, with open rays undecided. */
template <bool IS_LIMITED>
DEVICE bool walk_beam(Beam *beam, const RayTree *tree, const Sieve *sieve, const RayHeading *heading, Branch branch,
                      uint32_t spared, float max_distance)
{
    const int octant = (int)lanes_max(octant_of(heading->direction));
    const Vec3 travel = vec3_scale(heading->direction, 1.001f * max_distance);
    for (beam->node_count = beam->leaf_count = 0;; branch = pop_branches(beam)) {
        take_rounds_in(octant, beam, sieve, branch, spared, IS_LIMITED ? &travel : NULL);
        for (; beam->leaf_count > (beam->node_count ? WAITING_LEAVES : 0); beam->credit -= 2) {
            test_pairs(beam, tree, heading);
            if (!beam->open)
                return true;
        }
        if (!can_take_round(beam) || beam->credit < 0)
            return !beam->node_count;
    }
}
