/* One warp's search. Left to themselves, a warp's lanes would mostly wait: for the one with the longest search, or for
 * those at a leaf while they are at a node. So a warp keeps the open nodes and leaves of its 32 sites in two shared
 * stacks, and in each step any lane takes any site's next piece of work. */
#pragma once

#include "kernels/query/nearest/warp_frontier.h"
#include "kernels/query/nearest/warp_stack.h"

enum { NODE_ROWS = 8, NODE_ROOM = NODE_ROWS * LANES };

typedef struct {
    Frontier frontier;
    uint32_t squared[LANES], indices[LANES], positions[LANES]; /* each site's best so far */
    uint32_t below_nodes[LANES];
    uint32_t nodes[NODE_ROOM] __attribute__((aligned(16))); /* scratch too, while it is empty */
    uint32_t below_leaves[LANES], leaves[3 * LANES];
} Pool;

/* One lane's share of a search. */
typedef struct {
    Vec3 point;  /* shrunk */
    float limit; /* likewise, on the boxes that are still worth opening */
    uint32_t skipped;
    uint32_t entries; /* a bit for each box of the frontier that is still to be opened */
    WarpStack nodes, leaves;
    int rows_aside;
} Search;

DEVICE void push_own(Search *search, bool wanted, uint32_t child)
{
    stack_push(&search->nodes, wanted && !bvh_is_leaf(child), work_of(child, own_lane()));
    stack_push(&search->leaves, wanted && bvh_is_leaf(child), work_of(child, own_lane()));
    __syncwarp();
}

/* Nearer children go on top. */
DEVICE void open_nodes(Search *search, const NearestTree *tree)
{
    uint32_t work;
    bool taken = stack_pop(&search->nodes, LANES, own_lane(), &work);
    uint32_t owner = work % LANES;
    Bound one = tree->nodes[work >> LANE_BITS].sides[0], other = tree->nodes[work >> LANE_BITS].sides[1];
    Vec3 point = vec3_of_lane(search->point, work);
    float limit = __shfl_sync(ALL_LANES, search->limit, work);
    limit = taken ? limit : -1;
    float to_one = bound_shrunk_distance_squared(&one, point), to_other = bound_shrunk_distance_squared(&other, point);
    uint32_t far = to_other < to_one ? one.child : other.child, near = to_other < to_one ? other.child : one.child;
    float to_far = max_f(to_one, to_other), to_near = min_f(to_one, to_other);
    __syncwarp();
    /* Signed, these tests for a leaf fold into the comparisons before them. */
    stack_push(&search->nodes, to_far <= limit && (int)far >= 0, work_of(far, owner));
    stack_push(&search->nodes, to_near <= limit && (int)near >= 0, work_of(near, owner));
    stack_push(&search->leaves, to_far <= limit && (int)far < 0, work_of(far, owner));
    stack_push(&search->leaves, to_near <= limit && (int)near < 0, work_of(near, owner));
    __syncwarp();
}

/* The nearest wins, and of those the lowest index. */
DEVICE void offer(Pool *pool, bool wanted, uint32_t owner, Found found)
{
    uint32_t squared = float_bits(found.squared), before = 0;
    if (wanted)
        before = atomic_min_u32(&pool->squared[owner], squared);
    __syncwarp();
    wanted = wanted && pool->squared[owner] == squared;
    if (wanted && squared < before)
        pool->indices[owner] = FOUND_NOTHING;
    __syncwarp();
    if (wanted)
        atomic_min_u32(&pool->indices[owner], found.index);
    __syncwarp();
    if (wanted && pool->indices[owner] == found.index)
        pool->positions[owner] = found.position;
    __syncwarp();
}

DEVICE Found own_best(const Pool *pool)
{
    return {pool->positions[own_lane()], pool->indices[own_lane()], float_from_bits(pool->squared[own_lane()])};
}

template <int corners> constexpr int LEAF_LANES = corners == 3 ? 2 : 1;

/* A few lanes share each leaf. They try as many primitives as the largest leaf has: the next leaf's do no harm. */
template <int corners> DEVICE void open_leaves(Pool *pool, Search *search, const Projection *projection)
{
    const NearestTree *tree = &projection->tree;
    uint32_t work, sharing = LEAF_LANES<corners>;
    bool taken = stack_pop(&search->leaves, LANES / sharing, own_lane() / sharing, &work);
    Vec3 point = vec3_scale(vec3_of_lane(search->point, work), 1 / SHRINKING);
    float limit = __shfl_sync(ALL_LANES, search->limit, work) * (1 / (SHRINKING * SHRINKING));
    uint32_t skipped = corners == 1 ? __shfl_sync(ALL_LANES, search->skipped, work) : FOUND_NOTHING;
    uint32_t first = (work >> LANE_BITS) + own_lane() % sharing;
    Found best = found_nothing(INFINITY);
    for (uint32_t done = 0; done < tree->leaf_size; done += usual_leaf_size(corners)) {
#pragma unroll(corners == 3 ? 1 : 8)
        for (uint32_t k = 0; k < usual_leaf_size(corners); k += sharing) {
            uint32_t position = min(first + done + k, tree->count - 1);
            Primitive primitive = primitive_load(tree, position, corners);
            Found found = {position, primitive_index(&primitive.a),
                           primitive_distance_squared(&primitive, corners, point)};
            if (found_rank(found) < found_rank(best) && (corners > 1 || found.index != skipped))
                best = found;
        }
    }
    offer(pool, taken && best.squared <= limit, work % LANES, best);
    search->limit = limit_after(own_best(pool), &projection->limits) * (SHRINKING * SHRINKING);
}

/* When the stack of nodes is full, its lower half is set aside in the lanes' own memory. A node's children lie at most
 * a row above it, so there are never more rows than BVH_MOST_DEPTH. */
DEVICE void set_rows_aside(Pool *pool, Search *search, uint32_t *aside)
{
    for (int row = 0; row < NODE_ROWS / 2; row++) {
        aside[search->rows_aside++] = pool->nodes[row * LANES + own_lane()];
        pool->nodes[row * LANES + own_lane()] = pool->nodes[NODE_ROOM / 2 + row * LANES + own_lane()];
    }
    search->nodes.count -= NODE_ROOM / 2;
    __syncwarp();
}

DEVICE void take_rows_back(Pool *pool, Search *search, const uint32_t *aside)
{
    for (int row = NODE_ROWS / 2 - 1; row >= 0; row--)
        pool->nodes[row * LANES + own_lane()] = aside[--search->rows_aside];
    search->nodes.count += NODE_ROOM / 2;
    __syncwarp();
}

/* Sites enter the frontier's boxes only as the stack runs low, by when their limits have fallen. */
template <int corners> DEVICE void drain(Pool *pool, Search *search, const Projection *projection)
{
    uint32_t aside[BVH_MOST_DEPTH];
    for (;;) {
        bool can_enter = search->rows_aside == 0 && __any_sync(ALL_LANES, search->entries);
        int fewest = can_enter ? LANES : 1, leaves = LANES / LEAF_LANES<corners>;
        while (search->nodes.count >= fewest && search->nodes.count < NODE_ROOM - LANES &&
               search->leaves.count < leaves)
            open_nodes(search, &projection->tree);
        if (search->nodes.count >= NODE_ROOM - LANES) {
            set_rows_aside(pool, search, aside);
        } else if (search->leaves.count >= leaves ||
                   (search->leaves.count >= 1 && !can_enter && search->rows_aside == 0)) {
            do
                open_leaves<corners>(pool, search, projection);
            while (search->leaves.count >= leaves);
        } else if (can_enter) {
            push_own(search, search->entries, pool->frontier.bounds[__ffs(search->entries | 1u << 31) - 1].child);
            search->entries &= search->entries - 1;
        } else if (search->rows_aside > 0) {
            take_rows_back(pool, search, aside);
        } else {
            return;
        }
    }
}

/* Every lane must call this, those without a site to search for too. It improves on `found`. */
template <int corners>
DEVICE Found search_together(Pool *pool, const Projection *projection, bool searching, Vec3 point, uint32_t skipped,
                             Found found)
{
    pool->squared[own_lane()] = float_bits(found.squared);
    pool->indices[own_lane()] = found.index;
    pool->positions[own_lane()] = found.position;
    float limit = searching ? limit_after(found, &projection->limits) : -1;
    Search search = {
        vec3_scale(point, SHRINKING), limit * (SHRINKING * SHRINKING), skipped, 0, {pool->nodes}, {pool->leaves}};
    bool from_root = limit >= 0 && !frontier_serves(&pool->frontier, point, limit);
    search.entries = warp_near_boxes(&pool->frontier, (LaneSite *)pool->nodes, point, from_root ? -1 : limit);
    push_own(&search, from_root, projection->tree.root);
    drain<corners>(pool, &search, projection);
    return own_best(pool);
}
