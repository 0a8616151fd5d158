/* The GPU's search. Left to themselves, a warp's lanes would mostly wait: for the one with the longest search, or for
 * those at a leaf while they are at a node. So a warp keeps the open nodes and leaves of its 32 sites in two shared
 * stacks, and in each step any lane takes any site's next piece of work. */
#include "kernels/geometry/nearest/project_kernels.h"

enum { WARPS = 2, THREADS = WARPS * LANES, NODE_ROOM = 256 };
enum { LONGEST_RUN = 8, SITES_PER_TURN = 900000 }; /* longer runs have more hints, but end more unevenly */
#define ALL_LANES 0xffffffffu

/* Twenty blocks still leave a thread the registers that it needs, but some minor architectures hold only sixteen. */
#if __CUDA_ARCH__ % 100 == 0
#define RESIDENT_BLOCKS 20
#else
#define RESIDENT_BLOCKS 16
#endif

typedef struct {
    LaneSite sites[LANES];
    uint64_t best[LANES]; /* the squared distance above the index, so that the least is the answer */
    uint32_t positions[LANES], skipped[LANES];
    uint32_t nodes[NODE_ROOM]; /* a ring that holds the top of the stack */
    uint32_t leaves[4 * LANES];
} Pool;

/* The bottom of the stack of nodes is set aside in the lanes' own memory, a row at a time. The node at height h is at
 * least h / LANES deep in the tree, so there are at most BVH_MOST_DEPTH rows. */
typedef struct {
    int nodes, leaves;
    int set_aside; /* nodes; a multiple of LANES */
    uint32_t *rows;
} Waiting;

DEVICE int this_lane(void)
{
    return threadIdx.x % LANES;
}

template <unsigned room> DEVICE void push(uint32_t (&stack)[room], int *count, bool wanted, uint32_t work)
{
    uint32_t pushing = __ballot_sync(ALL_LANES, wanted);
    if (wanted)
        stack[(*count + __popc(pushing & ((1u << this_lane()) - 1))) % room] = work;
    *count += __popc(pushing);
}

DEVICE void balance_ring(Pool *pool, Waiting *waiting)
{
    int in_ring = waiting->nodes - waiting->set_aside;
    if (in_ring > NODE_ROOM - LANES) {
        waiting->rows[waiting->set_aside / LANES] = pool->nodes[(waiting->set_aside + this_lane()) & (NODE_ROOM - 1)];
        waiting->set_aside += LANES;
    } else if (in_ring < LANES && waiting->set_aside > 0) {
        waiting->set_aside -= LANES;
        pool->nodes[(waiting->set_aside + this_lane()) & (NODE_ROOM - 1)] = waiting->rows[waiting->set_aside / LANES];
        __syncwarp();
    }
}

/* Nearer children go on top. */
DEVICE void open_nodes(Pool *pool, Waiting *waiting, const NearestTree *tree)
{
    balance_ring(pool, waiting);
    int height = waiting->nodes - LANES + this_lane();
    waiting->nodes = max(waiting->nodes - LANES, 0);
    uint32_t work = pool->nodes[max(height, 0) & (NODE_ROOM - 1)], owner = work % LANES;
    LaneSite site = pool->sites[owner];
    NearestNode node = tree->nodes[work >> LANE_BITS];
    float left = bound_distance_squared(&node.sides[0], site.point);
    float right = bound_distance_squared(&node.sides[1], site.point);
    uint32_t far = right < left ? node.sides[0].child : node.sides[1].child;
    uint32_t near = right < left ? node.sides[1].child : node.sides[0].child;
    bool wants_far = height >= 0 && max_f(left, right) <= site.limit;
    bool wants_near = height >= 0 && min_f(left, right) <= site.limit;
    __syncwarp();
    push(pool->nodes, &waiting->nodes, wants_far && !bvh_is_leaf(far), work_of(far, owner));
    push(pool->nodes, &waiting->nodes, wants_near && !bvh_is_leaf(near), work_of(near, owner));
    if (__any_sync(ALL_LANES, bvh_is_leaf(far | near))) {
        push(pool->leaves, &waiting->leaves, wants_far && bvh_is_leaf(far), work_of(far, owner));
        push(pool->leaves, &waiting->leaves, wants_near && bvh_is_leaf(near), work_of(near, owner));
    }
    __syncwarp();
}

template <int corners>
DEVICE Found best_in_leaf(const NearestTree *tree, uint32_t position, Vec3 point, uint32_t skipped)
{
    Found best = found_nothing(INFINITY);
    FOR_EACH_IN_LEAF (primitive, position, tree, corners) {
        Found found = {position, primitive_index(&primitive.a), primitive_distance_squared(&primitive, corners, point)};
        if (found_rank(found) < found_rank(best) && (corners > 1 || found.index != skipped))
            best = found;
    }
    return best;
}

template <int corners> DEVICE void open_leaves(Pool *pool, Waiting *waiting, const Projection *projection)
{
    int taken = min(waiting->leaves, (int)LANES);
    waiting->leaves -= taken;
    uint32_t owner = 0;
    Found found = found_nothing(INFINITY);
    if (this_lane() < taken) {
        uint32_t work = pool->leaves[waiting->leaves + this_lane()];
        owner = work % LANES;
        found =
            best_in_leaf<corners>(&projection->tree, work >> LANE_BITS, pool->sites[owner].point, pool->skipped[owner]);
    }
    bool better = found_rank(found) < pool->best[owner];
    __syncwarp();
    if (better)
        atomic_min_u64(&pool->best[owner], found_rank(found));
    __syncwarp();
    if (better && pool->best[owner] == found_rank(found)) {
        pool->positions[owner] = found.position;
        pool->sites[owner].limit = limit_after(found, &projection->limits);
    }
    __syncwarp();
}

/* Every lane must call this, those without a site to search for too. */
template <int corners>
DEVICE Found search_together(Pool *pool, const Projection *projection, bool searching, Vec3 point, uint32_t skipped,
                             uint32_t hint)
{
    uint32_t lane = this_lane();
    Found found = found_from_hint(&projection->tree, corners, hint, point, &projection->limits, skipped);
    pool->sites[lane] = {point, limit_after(found, &projection->limits)};
    pool->best[lane] = found_rank(found);
    pool->positions[lane] = found.position;
    pool->skipped[lane] = skipped;
    uint32_t rows[BVH_MOST_DEPTH], root = projection->tree.root;
    Waiting waiting = {0, 0, 0, rows};
    if (bvh_is_leaf(root))
        push(pool->leaves, &waiting.leaves, searching, lane);
    else
        push(pool->nodes, &waiting.nodes, searching, work_of(root, lane));
    __syncwarp();
    while (waiting.nodes + waiting.leaves > 0)
        if (waiting.leaves >= LANES || waiting.nodes == 0)
            open_leaves<corners>(pool, &waiting, projection);
        else
            open_nodes(pool, &waiting, &projection->tree);
    found.position = pool->positions[lane];
    found.squared = float_from_bits((uint32_t)(pool->best[lane] >> 32));
    return found;
}

/* The best of the hints of lanes ever farther apart. */
template <int corners> DEVICE uint32_t trade_hints(const Projection *projection, Vec3 point, uint32_t hint)
{
    Found best = found_nothing(INFINITY);
#pragma unroll 1
    for (int apart = 0; apart < LANES; apart = max(2 * apart, 1)) {
        Found offered = found_from_hint(&projection->tree, corners, __shfl_xor_sync(ALL_LANES, hint, apart), point,
                                        &projection->limits, FOUND_NOTHING);
        best = offered.squared < best.squared ? offered : best;
        hint = best.position;
    }
    return hint;
}

/* Each lane takes a run of neighbouring sites in turn, and starts each from what it found for the one before. */
template <int corners>
static __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    search_runs(const __grid_constant__ ProjectArgs args, int64_t end, int run)
{
    __shared__ Pool pools[WARPS];
    const Projection *projection = &args.projection;
    int64_t first = args.first + (blockIdx.x * (int64_t)THREADS + threadIdx.x) * run;
    uint32_t hint = FOUND_NOTHING;
    for (int64_t thread = first; thread < first + run; thread++) {
        Site site = {};
        bool has_site = thread < end && site_load(&args.chunk, thread, &site);
        bool searching = has_site && is_searched_quickly(&args, &site);
        if (thread == first) {
            hint = searching ? hint_by_descent(&projection->tree, site.position, &projection->limits) : hint;
            hint = trade_hints<corners>(projection, site.position, hint);
        }
        Found found = search_together<corners>(&pools[threadIdx.x / LANES], projection, searching, site.position,
                                               skipped_index(&args, &site), hint);
        if (has_site)
            write_found(&args, thread, &site, searching ? found : found_without_search(&site));
        hint = found.position;
        __syncwarp();
    }
}

CUDA_LAUNCHER(search_sites, args, count, stream)
{
    int corners = args->projection.tree.corners;
    int run = (int)min_i64(divide_up(count, SITES_PER_TURN), LONGEST_RUN);
    auto kernel = corners == 3 ? search_runs<3> : corners == 2 ? search_runs<2> : search_runs<1>;
    kernel<<<blocks_for(count, THREADS * run), THREADS, 0, stream>>>(*args, args->first + count, run);
    return cudaGetLastError();
}
