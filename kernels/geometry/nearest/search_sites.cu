/* The GPU's search. Left to themselves, a warp's lanes would mostly wait: for the one with the longest search, or for
 * those at a leaf while they are at a node. So a warp keeps the open nodes and leaves of its 32 sites in two shared
 * stacks, and in each step any lane takes any site's next piece of work. */
#include "kernels/geometry/nearest/project_kernels.h"

enum { LANES = 32, LANE_BITS = 32 - QUICK_POSITION_BITS, WARPS = 2, NODE_ROOM = 448 };
#define ALL_LANES 0xffffffffu

/* A piece of work is a node's index or a leaf's position, above the lane whose site it is for. */
typedef struct {
    float4 sites[LANES];            /* the position, and the limit on boxes */
    unsigned long long best[LANES]; /* the squared distance above the index, so that the least is the answer */
    uint32_t positions[LANES], skipped[LANES];
    uint32_t nodes[NODE_ROOM], leaves[3 * LANES];
} Pool;

typedef struct {
    int nodes, leaves;
} Waiting;

DEVICE uint32_t this_lane(void)
{
    return threadIdx.x % LANES;
}

DEVICE void push(uint32_t *stack, int *count, bool wanted, uint32_t work)
{
    uint32_t pushing = __ballot_sync(ALL_LANES, wanted);
    if (wanted)
        stack[*count + __popc(pushing & ((1u << this_lane()) - 1))] = work;
    *count += __popc(pushing);
}

DEVICE void push_child(Pool *pool, Waiting *waiting, bool wanted, uint32_t child, uint32_t owner)
{
    push(pool->nodes, &waiting->nodes, wanted && !bvh_is_leaf(child), child << LANE_BITS | owner);
    push(pool->leaves, &waiting->leaves, wanted && bvh_is_leaf(child), child << LANE_BITS | owner);
}

/* A step leaves at most one more node for each that it takes. Taking one at a time is a depth-first walk, which the
 * room that is held back always fits. */
DEVICE void open_nodes(Pool *pool, Waiting *waiting, const NearestTree *tree)
{
    int taken = min(min(waiting->nodes, LANES), max(NODE_ROOM - BVH_MOST_DEPTH - waiting->nodes, 1));
    waiting->nodes -= taken;
    uint32_t work = pool->nodes[waiting->nodes + min((int)this_lane(), taken - 1)], owner = work % LANES;
    float4 site = pool->sites[owner];
    NearestNode node = tree->nodes[work >> LANE_BITS];
    Vec3 point = vec3(site.x, site.y, site.z);
    float left = bound_distance_squared(&node.sides[0], point), right = bound_distance_squared(&node.sides[1], point);
    float limit = this_lane() < taken ? site.w : -1;
    __syncwarp();
    push_child(pool, waiting, max_f(left, right) <= limit, right < left ? node.sides[0].child : node.sides[1].child, owner);
    push_child(pool, waiting, min_f(left, right) <= limit, right < left ? node.sides[1].child : node.sides[0].child, owner);
    __syncwarp();
}

DEVICE unsigned long long rank_of(Found found)
{
    return (unsigned long long)float_bits(found.squared) << 32 | found.index;
}

template <int corners> DEVICE void open_leaves(Pool *pool, Waiting *waiting, const Projection *projection)
{
    int taken = min(waiting->leaves, LANES);
    waiting->leaves -= taken;
    uint32_t owner = 0;
    Found found = found_nothing(INFINITY);
    if (this_lane() < taken) {
        uint32_t work = pool->leaves[waiting->leaves + this_lane()];
        owner = work % LANES;
        float4 site = pool->sites[owner];
        found = better_in_leaf(&projection->tree, corners, work >> LANE_BITS, vec3(site.x, site.y, site.z),
                               pool->skipped[owner], found);
    }
    bool better = rank_of(found) < pool->best[owner];
    __syncwarp();
    if (better)
        atomicMin(&pool->best[owner], rank_of(found));
    __syncwarp();
    if (better && pool->best[owner] == rank_of(found)) {
        pool->positions[owner] = found.position;
        pool->sites[owner].w = limit_after(found, &projection->limits);
    }
    __syncwarp();
}

/* Every lane must call this, those without a site to search for too. */
template <int corners>
DEVICE Found search_together(Pool *pool, const Projection *projection, bool searching, Vec3 point, uint32_t skipped,
                             uint32_t hint, int eager)
{
    uint32_t lane = this_lane();
    Found found = found_from_hint(&projection->tree, corners, hint, point, &projection->limits, skipped);
    pool->sites[lane] = make_float4(point.x, point.y, point.z, limit_after(found, &projection->limits));
    pool->best[lane] = rank_of(found);
    pool->positions[lane] = found.position;
    pool->skipped[lane] = skipped;
    Waiting waiting = {0, 0};
    push_child(pool, &waiting, searching, projection->tree.root, lane);
    __syncwarp();
    while (waiting.nodes + waiting.leaves > 0)
        if (waiting.leaves >= eager || waiting.nodes == 0)
            open_leaves<corners>(pool, &waiting, projection);
        else
            open_nodes(pool, &waiting, &projection->tree);
    found.position = pool->positions[lane];
    found.squared = float_from_bits((uint32_t)(pool->best[lane] >> 32));
    return found;
}

/* Each lane takes a run of neighbouring sites in turn, and starts each from what it found for the one before. */
template <int corners, int mode>
static __global__ void __launch_bounds__(WARPS *LANES) search_runs(const __grid_constant__ ProjectArgs args, int run, int eager)
{
    __shared__ Pool pools[mode ? 1 : WARPS];
    int64_t first = (blockIdx.x * (int64_t)blockDim.x + threadIdx.x) * run;
    uint32_t hint = FOUND_NOTHING;
    for (int64_t thread = first; thread < first + run; thread++) {
        Site site = {};
        bool has_site = thread < args.chunk.threads && site_load(&args.chunk, thread, &site);
        bool searching = has_site && is_searched_quickly(&args, &site);
        Found found = found_nothing(0);
        if (mode == 0)
            found = search_together<corners>(&pools[threadIdx.x / LANES], &args.projection, searching, site.position,
                                             skipped_index(&args, &site), hint, eager);
        else if (searching)
            found = search_quickly(&args.projection.tree, corners, site.position, &args.projection.limits, skipped_index(&args, &site), hint);
        if (has_site)
            write_found(&args, thread, &site, searching ? found : found_without_search(&site));
        hint = found.position;
        __syncwarp();
    }
}

CUDA_LAUNCHER(search_sites, args, count, stream)
{
    int variant = (int)args->projection.threshold, corners = args->projection.tree.corners;
    int run = variant % 100 ? variant % 100 : count > 1 << 20 ? 4 : 1, eager = variant / 100 % 100 ? variant / 100 % 100 : 32;
    auto kernel = corners == 3 ? search_runs<3, 0> : corners == 2 ? search_runs<2, 0> : search_runs<1, 0>;
    if (variant >= 10000)
        kernel = corners == 3 ? search_runs<3, 1> : corners == 2 ? search_runs<2, 1> : search_runs<1, 1>;
    kernel<<<blocks_for(count, WARPS * LANES * run), WARPS * LANES, 0, stream>>>(*args, run, eager);
    return cudaGetLastError();
}
