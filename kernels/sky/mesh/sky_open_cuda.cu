/* The steps of sky_open.h on a GPU. A warp takes one batch of directions for a tile of 32 neighbouring sites.
 *
 * Sites that lie far apart meet different boxes, and gain nothing as a packet. So a packet has a budget of rounds, and
 * when that is spent, the warp's remaining rays go one by one. */
#include "kernels/query/ray/packet.h"
#include "kernels/sky/mesh/sky_open.h"

enum {
    BLOCK_WARPS = 4,
    GROUP_TILES = 64,
    FIRST_BUDGET = 128,
    BUDGET_PER_DIRECTION = 48, /* so many rounds take as long as 32 rays do one by one */
    LEAST_TRIANGLES = 64,      /* in a smaller tree, a ray is done before a packet is set up */
};

/* Steps 1 and 2. Clears the blocked rays from `*open`, and returns how many of the batch's directions are decided. */
template <bool HAS_END>
DEVICE int trace_packets(const MeshSkyArgs *args, const Batch *batch, const MeshObserver *observer,
                         PacketMemory *memory, uint32_t *open)
{
    Packet packet = packet_begin(&args->tree, memory, observer->origin, *open, FIRST_BUDGET);
    int count = packet_nearby_leaves(&packet);
    bool has_list = count <= MOST_NEARBY_LEAVES;
    ConeResults cones = {0, has_list ? 0 : UINT32_MAX};
    for (int i = 0, most = (int)lanes_max(has_list ? count : 0); i < most; i++) {
        if (has_list && i < count)
            test_cones(args, batch, observer, memory->nearby[i][own_lane()], &cones);
        __syncwarp();
    }
    *open &= ~cones.blocked;

    for (int i = 0; i < batch->count; i++) {
        uint32_t skip_nearby = __ballot_sync(ALL_LANES, !(cones.unsure >> i & 1));
        packet.active = __ballot_sync(ALL_LANES, *open >> i & 1);
        packet.budget += BUDGET_PER_DIRECTION;
        if (!packet.active)
            continue;
        bool is_decided = packet_any_hit<HAS_END>(&packet, &args->tree, &args->rays[batch->first + i].heading,
                                                  observer->blind_distance, args->max_distance, skip_nearby);
        *open &= ~((~packet.active >> own_lane() & 1) << i);
        if (!is_decided)
            return i;
    }
    return batch->count;
}

/* Step 3. It is not inlined, and loads its site again, so that it takes no registers from the packets. */
static __device__ __noinline__ uint32_t trace_rest(const MeshSkyArgs *args, int64_t run, uint32_t rays)
{
    Batch batch = batch_of(args, run);
    MeshObserver observer;
    observer_load(args, batch.first_thread + own_lane(), &observer);
    return trace_one_by_one(args, &batch, &observer, rays, NULL, 0);
}

/* Reorders the runs within each group of tiles, so that neighbouring warps take the same batch of neighbouring tiles.
 * They then end together and share the cache. */
DEVICE int64_t run_of_warp(const MeshSkyArgs *args, int64_t warp)
{
    const int64_t first_tile = warp / args->batch_count / GROUP_TILES * GROUP_TILES;
    const int64_t tiles = min_i64(GROUP_TILES, divide_up(args->chunk.threads, LANES) - first_tile);
    const int64_t number = warp - first_tile * args->batch_count;
    return (first_tile + number % tiles) * args->batch_count + number / tiles;
}

template <bool HAS_END>
static __global__ void __launch_bounds__(BLOCK_WARPS *LANES, 8)
    sky_open_kernel(const __grid_constant__ MeshSkyArgs args, int64_t count)
{
    __shared__ PacketMemory memories[BLOCK_WARPS];
    int warp = own_warp();
    int64_t item = (blockIdx.x * (int64_t)BLOCK_WARPS + warp) * LANES;
    if (item >= count)
        return;
    int64_t run = run_of_warp(&args, (args.first_item + item) / LANES);
    Batch batch = batch_of(&args, run);
    MeshObserver observer = {};
    bool has_site = observer_load(&args, batch.first_thread + own_lane(), &observer);
    uint32_t open = batch_facing(&args, &batch, &observer);
    int32_t slot = has_site ? (int32_t)observer.site.slot : -1, decided = 0;
    if (args.tree.triangle_count >= LEAST_TRIANGLES && __any_sync(ALL_LANES, open) &&
        !__any_sync(ALL_LANES, open && observer_is_far(&observer)))
        decided = trace_packets<HAS_END>(&args, &batch, &observer, &memories[warp], &open);
    if (decided < batch.count && open >> decided)
        open &= ~trace_rest(&args, run, open >> decided << decided);
    if (slot >= 0)
        batch_write(&args, &batch, slot, open);
}

CUDA_LAUNCHER(sky_trace_open, args, count, stream)
{
    auto kernel = args->max_distance < INFINITY ? sky_open_kernel<true> : sky_open_kernel<false>;
    kernel<<<blocks_for(count, BLOCK_WARPS * LANES), BLOCK_WARPS * LANES, 0, stream>>>(*args, count);
    return cudaGetLastError();
}
