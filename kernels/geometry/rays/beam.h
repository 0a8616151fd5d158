/* A warp's 32 parallel rays, walking the tree as one. In a round, each lane takes another box and sieves all the rays
 * through it. The pairs of a ray and a leaf that remain are dealt out evenly, and get the tracer's own test. For .cu
 * files only. */
#pragma once

#include "kernels/geometry/rays/nearby.h"
#include "kernels/geometry/rays/occlusion.h"
#include "kernels/geometry/rays/sieve.h"

enum {
    ROUND_NODES = LANES / RAY_NODE_WIDTH,
    NODE_ROOM = 128,
    WAITING_LEAVES = 16, /* about enough for 32 pairs */
    LEAF_ROOM = WAITING_LEAVES + LANES,
};

typedef struct __attribute__((aligned(8))) {
    int32_t reference;
    uint32_t rays;
} Visit;

typedef struct {
    Visit visits[NODE_ROOM + LEAF_ROOM]; /* two stacks */
    union {
        int32_t nearby[MOST_NEARBY_LEAVES][LANES];
        float4 origins[LANES]; /* permuted, and with the reach */
    };
} BeamMemory;

typedef struct {
    BeamMemory *memory;
    int node_count, leaf_count;
    int credit; /* rounds that it may still take */
    uint32_t open;
} Beam;

/* What a lane tests in a round: a child of a node. */
typedef struct {
    Visit parent;
    int child;
} Branch;

/* Cuts the tree into a branch for each lane, by opening the nodes around the eyes, which every ray would enter. */
DEVICE Branch cut_around_eyes(const RayTree *tree, const Sieve *sieve, uint32_t eyes)
{
    int lane = own_lane();
    Branch branch = {{0, lane < RAY_NODE_WIDTH ? ALL_LANES : 0}, lane % RAY_NODE_WIDTH};
    for (int count = RAY_NODE_WIDTH; count + RAY_NODE_WIDTH - 1 <= LANES; count += RAY_NODE_WIDTH - 1) {
        Child child = child_load(tree, branch.parent.reference, branch.child);
        bool opens = (sieve_eyes(sieve, &child) & eyes & branch.parent.rays) && child.reference > 0;
        int32_t highest = (int32_t)lanes_min(opens ? (uint32_t)child.reference : UINT32_MAX);
        if (highest < 0)
            break;
        if (opens && child.reference == highest)
            branch = {{highest, ALL_LANES}, 0};
        else if (lane >= count && lane < count + RAY_NODE_WIDTH - 1)
            branch = {{highest, ALL_LANES}, lane - count + 1};
    }
    return branch;
}

DEVICE void push_visits(Beam *beam, Visit visit)
{
    bool is_leaf = visit.reference < 0;
    uint32_t nodes = __ballot_sync(ALL_LANES, visit.rays && !is_leaf);
    uint32_t leaves = __ballot_sync(ALL_LANES, visit.rays && is_leaf);
    int place = (is_leaf ? NODE_ROOM + beam->leaf_count : beam->node_count) + lanes_before(is_leaf ? leaves : nodes);
    __syncwarp();
    if (visit.rays)
        beam->memory->visits[place] = visit;
    __syncwarp();
    beam->node_count += __popc(nodes);
    beam->leaf_count += __popc(leaves);
}

DEVICE bool can_take_round(Beam *beam)
{
    return --beam->credit >= 0 && beam->node_count <= NODE_ROOM - LANES + ROUND_NODES;
}

DEVICE Branch pop_branches(Beam *beam)
{
    int taken = beam->node_count - ROUND_NODES + own_lane() / RAY_NODE_WIDTH;
    Branch branch = {{0, 0}, own_lane() % RAY_NODE_WIDTH};
    if (taken >= 0)
        branch.parent = beam->memory->visits[taken];
    beam->node_count = max(beam->node_count - ROUND_NODES, 0);
    return branch;
}

/* Lists the leaves that sieve_eyes puts around each eye. Returns how many this lane has, which may be too many. */
DEVICE int list_nearby(Beam *beam, const RayTree *tree, const Sieve *sieve, Branch branch)
{
    int count = 0;
    for (beam->node_count = 0;; branch = pop_branches(beam)) {
        Child child = child_load(tree, branch.parent.reference, branch.child);
        beam->leaf_count = 0;
        push_visits(beam, {child.reference, sieve_eyes(sieve, &child) & branch.parent.rays & beam->open});
        for (int i = 0; i < beam->leaf_count; i++) {
            Visit leaf = beam->memory->visits[NODE_ROOM + i];
            if (leaf.rays >> own_lane() & 1)
                beam->memory->nearby[count++ % (uint32_t)MOST_NEARBY_LEAVES][own_lane()] = leaf.reference;
        }
        if (!beam->node_count)
            return count;
        if (!can_take_round(beam))
            return INT32_MAX;
    }
}

DEVICE int nth_set_bit(uint32_t bits, int n)
{
    int position = 0;
    UNROLL
    for (int width = LANES / 2; width > 0; width /= 2) {
        int below = __popc(bits >> position & ((1u << width) - 1));
        if (n >= below) {
            n -= below;
            position += width;
        }
    }
    return position;
}

/* Tests the first 32 pairs of a leaf and a ray that is still open. */
DEVICE void test_pairs(Beam *beam, const RayTree *tree, const RayHeading *heading)
{
    int lane = own_lane();
    Visit *top = &beam->memory->visits[NODE_ROOM + beam->leaf_count - 1];
    uint32_t offered = lane < beam->leaf_count ? top[-lane].rays & beam->open : 0;
    int pairs = lanes_running_sum(__popc(offered)), owner = 0, before = 0;
    UNROLL
    for (int step = LANES / 2; step > 0; step /= 2) {
        int passed = __shfl_sync(ALL_LANES, pairs, owner + step - 1);
        if (passed <= lane) {
            owner += step;
            before = passed;
        }
    }
    uint32_t rays = __shfl_sync(ALL_LANES, offered, owner), blocked = 0;
    beam->leaf_count -= min(__popc(__ballot_sync(ALL_LANES, pairs <= LANES)), beam->leaf_count);
    __syncwarp();
    if (lane - before < __popc(rays)) {
        int ray = nth_set_bit(rays, lane - before);
        int32_t leaf = top[-owner].reference;
        if (lane == LANES - 1)
            top[-owner].rays = rays & ~1u << ray;
        float4 origin = beam->memory->origins[ray];
        if (leaf_blocks(tree, leaf, heading, vec3(origin.x, origin.y, origin.z), origin.w))
            blocked = 1u << ray;
    }
    beam->open &= ~lanes_or(blocked);
    __syncwarp();
}

/* `spared` rays are known to miss the leaves around their eyes. False if it gave up, with open rays undecided. */
DEVICE bool walk_beam(Beam *beam, const RayTree *tree, const Sieve *sieve, const RayHeading *heading, Branch branch,
                      uint32_t spared, float max_distance)
{
    for (beam->node_count = beam->leaf_count = 0;; branch = pop_branches(beam)) {
        Child child = child_load(tree, branch.parent.reference, branch.child);
        uint32_t rays = sieve_rays(sieve, &child, child.reference < 0 ? spared : 0);
        if (max_distance < INFINITY)
            rays &= sieve_ends(sieve, &child, vec3_scale(heading->direction, 1.001f * max_distance));
        push_visits(beam, {child.reference, rays & branch.parent.rays & beam->open});
        for (; beam->leaf_count > (beam->node_count ? WAITING_LEAVES : 0); beam->credit -= 2) {
            test_pairs(beam, tree, heading);
            if (!beam->open)
                return true;
        }
        if (!beam->node_count)
            return true;
        if (!can_take_round(beam))
            return false;
    }
}
