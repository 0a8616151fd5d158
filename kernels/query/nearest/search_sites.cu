/* The GPU's search: how the sites are shared out among warps, and where each one's first guess comes from. */
#include "kernels/query/nearest/warp_search.h"

enum { WARPS = 2, THREADS = WARPS * (int)LANES };
enum { LONGEST_RUN = 4, SITES_PER_TURN = 1500000 }; /* longer runs share more, but have a coarser frontier */

/* Twenty blocks still leave a thread the registers that triangles need, but some architectures hold only sixteen. */
#if __CUDA_ARCH__ % 100 == 0
#define RESIDENT_BLOCKS 20
#else
#define RESIDENT_BLOCKS 16
#endif

/* The best of `count` hints: the lane's own, then those of lanes ever farther to either side. */
template <int corners>
DEVICE Found trade_hints(const Projection *projection, Vec3 point, uint32_t skipped, uint32_t hint, int count)
{
    Found best = found_nothing(projection->limits.most_squared);
#pragma unroll 1
    for (int apart = 0; count > 0; count--, apart = apart ? -2 * apart : 1) {
        Found offered = found_from_hint(&projection->tree, corners, __shfl_sync(ALL_LANES, hint, own_lane() + apart),
                                        point, &projection->limits, skipped);
        best = found_rank(offered) < found_rank(best) ? offered : best;
        hint = best.position;
    }
    return best;
}

/* Each lane takes a run of neighbouring sites in turn, and starts each from what it found for the one before. */
template <int corners>
static __global__ void __launch_bounds__(THREADS, corners == 3 ? RESIDENT_BLOCKS : 16)
    search_runs(const __grid_constant__ ProjectArgs args, int run)
{
    __shared__ Pool pools[WARPS];
    Pool *pool = &pools[__shfl_sync(ALL_LANES, threadIdx.x / LANES, 0)]; /* so that the compiler sees it is uniform */
    pool->below_nodes[own_lane()] = pool->below_leaves[own_lane()] = 0;
    const Projection *projection = &args.projection;
    int64_t first = args.first + (blockIdx.x * (int64_t)THREADS + threadIdx.x) * run;
    uint32_t hint = FOUND_NOTHING;
    for (int turn = 0; turn < run; turn++) {
        Site site = {};
        bool has_site = first + turn < args.end && site_load(&args.chunk, first + turn, &site);
        bool searching = has_site && is_searched_quickly(&args, &site);
        if (turn == 0) {
            warp_find_frontier(&pool->frontier, pool->nodes, projection, searching, site.position);
            hint = searching ? frontier_hint(&pool->frontier, projection, site.position) : hint;
        }
        uint32_t skipped = skipped_index(&args, &site);
        Found found = trade_hints<corners>(projection, site.position, skipped, hint, turn == 0 ? 4 : 2);
        found = search_together<corners>(pool, projection, searching, site.position, skipped, found);
        if (has_site)
            write_found(&args, first + turn, &site, searching ? found : found_without_search(&site));
        hint = found.position;
        __syncwarp();
    }
}

CUDA_LAUNCHER(search_sites, args, count, stream)
{
    int corners = args->projection.tree.corners;
    int run = (int)min_i64(divide_up(count, SITES_PER_TURN), LONGEST_RUN);
    auto kernel = corners == 3 ? search_runs<3> : corners == 2 ? search_runs<2> : search_runs<1>;
    kernel<<<blocks_for(count, THREADS * run), THREADS, 0, stream>>>(*args, run);
    return cudaGetLastError();
}
