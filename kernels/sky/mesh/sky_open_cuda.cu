/* Sky rays on a GPU. Those that a site's surroundings do not settle walk the tree in beams. Sites that are too far
 * apart to gain by that show it by the rounds that they take, and their remaining rays walk one by one. */
#include "kernels/sky/mesh/beam.h"

enum {
    BLOCK_WARPS = 4,
    TILES_IN_STEP = 64,
    FIRST_CREDIT = 128,
    ROUNDS_PER_RAY = 48,  /* which take as long as a warp's rays walking one by one */
    LEAST_TRIANGLES = 64, /* in a smaller tree, a ray is done before a beam is set up */
};

enum { NODES_PER_LEAF_TURN = 2 };

/* A leaf waits for its turn while the walk goes on, so that more of a warp tests leaves at once (Aila and Laine 2009).
 */
DEVICE int32_t find_blocker(const RayTree *tree, const Shot *shot)
{
    Slabs slabs = slabs_of(&shot->ray);
    int32_t stack[WALK_STACK_SIZE];
    stack[0] = NOTHING;
    for (int32_t top = 0, depth = 1; top != NOTHING;) {
        int32_t leaf = NOTHING;
        UNROLL
        for (int turn = 0; turn < NODES_PER_LEAF_TURN; turn++) {
            if (top >= 0) {
                const RayNode *node = ray_tree_node(tree, top);
                NodeChildren children = node->children;
                Entries entries;
                uint32_t met = node_test(node, &slabs, shot->reach, &entries);
                top = stack[--depth];
                FOR_EACH_CHILD (child, met) {
                    stack[depth++] = top;
                    top = children.at[child];
                }
            }
            if (top < 0 && top != NOTHING && leaf == NOTHING) {
                leaf = top;
                top = stack[--depth];
            }
        }
        if (leaf != NOTHING && leaf_blocks(tree, leaf, &shot->ray.heading, shot->permuted_origin, shot->reach))
            return leaf;
    }
    return NOTHING;
}

/* Those of `rays` that are blocked. It loads all that it needs anew, which leaves the beams their registers. */
static __device__ __noinline__ uint32_t trace_alone(const SkyArgs *args, int64_t run, uint32_t rays)
{
    Batch batch = batch_of(args, run);
    MeshObserver observer;
    observer_load(args, batch.first_thread + own_lane(), &observer);
    uint32_t blocked = 0;
    int32_t blocker = NOTHING; /* of the ray before, which is tried first */
    for (int i = 0; i < batch.count; i++) {
        Shot shot;
        if (!(rays >> i & 1) || !observer_aim(args, &observer, batch.first + i, &shot))
            continue;
        if (blocker == NOTHING ||
            !leaf_blocks(&args->tree, blocker, &shot.ray.heading, shot.permuted_origin, shot.reach))
            blocker = find_blocker(&args->tree, &shot);
        blocked |= (uint32_t)(blocker != NOTHING) << i;
    }
    return blocked;
}

DEVICE Verdict judge_nearby(const SkyArgs *args, const Batch *batch, const MeshObserver *observer,
                            const BeamMemory *memory, int count)
{
    bool is_listed = count <= MOST_NEARBY_LEAVES;
    Verdict verdict = {0, is_listed ? 0 : UINT32_MAX};
    for (int i = 0, most = (int)lanes_max(is_listed ? count : 0); i < most; i++) {
        if (is_listed && i < count)
            judge_leaf(args, batch, observer, memory->nearby[i][own_lane()], &verdict);
        __syncwarp();
    }
    return verdict;
}

/* Clears the bits of `*open` that are blocked. Returns how many of the batch's rays are settled. */
template <bool IS_LIMITED>
DEVICE int trace_together(const SkyArgs *args, const Batch *batch, const MeshObserver *observer, BeamMemory *memory,
                          uint32_t *open)
{
    Beam beam = beam_begin(&args->tree, memory, FIRST_CREDIT, __ballot_sync(ALL_LANES, *open));
    Sieve sieve;
    sieve_place(&sieve, observer->eye, *open);
    Branch cut = cut_around_eyes(args->tree.beam_nodes, &sieve, beam.open);
    Verdict verdict = judge_nearby(args, batch, observer, memory, list_nearby(&beam, &sieve, cut));
    *open &= ~verdict.blocked;

    for (int i = 0; i < batch->count; i++) {
        const RayHeading *heading = &args->rays[batch->first + i].heading;
        bool is_open = *open >> i & 1;
        uint32_t spared = __ballot_sync(ALL_LANES, !(verdict.doubtful >> i & 1));
        beam.open = __ballot_sync(ALL_LANES, is_open);
        beam.credit += ROUNDS_PER_RAY;
        if (!beam.open)
            continue;
        Shot shot = shot_from(args, observer->eye, heading, observer->blind_distance);
        memory->origins[own_lane()] = {shot.permuted_origin.x, shot.permuted_origin.y, shot.permuted_origin.z,
                                       shot.reach};
        sieve_aim(&sieve, observer->eye, is_open, heading->direction);
        bool is_settled = walk_beam<IS_LIMITED>(&beam, &args->tree, &sieve, heading, cut, spared, args->max_distance);
        *open &= ~((~beam.open >> own_lane() & 1) << i);
        if (!is_settled)
            return i;
    }
    return batch->count;
}

/* Neighbouring warps take the same rays of neighbouring sites, and so end together and share the cache. */
DEVICE int64_t run_in_step(const SkyArgs *args, int64_t warp)
{
    const int64_t first_tile = warp / args->batch_count / TILES_IN_STEP * TILES_IN_STEP;
    const int64_t tiles = min_i64(TILES_IN_STEP, divide_up(args->chunk.threads, LANES) - first_tile);
    const int64_t number = warp - first_tile * args->batch_count;
    return (first_tile + number % tiles) * args->batch_count + number / tiles;
}

/* After a division the compiler no longer knows that a warp has one batch, and would guard each of its joint steps. */
DEVICE Batch same_in_all_lanes(Batch batch)
{
    batch.first = (int32_t)lanes_max(batch.first);
    batch.count = (int32_t)lanes_max(batch.count);
    batch.fan_count = (int32_t)lanes_max(batch.fan_count);
    return batch;
}

template <bool IS_LIMITED>
static __global__ void __launch_bounds__(BLOCK_WARPS *LANES, 8)
    sky_open_kernel(const __grid_constant__ SkyArgs args, int64_t count)
{
    __shared__ BeamMemory memories[BLOCK_WARPS];
    int warp = own_warp();
    int64_t item = (blockIdx.x * (int64_t)BLOCK_WARPS + warp) * LANES;
    if (item >= count)
        return;
    int64_t run = run_in_step(&args, (args.first_item + item) / LANES);
    Batch batch = same_in_all_lanes(batch_of(&args, run));
    MeshObserver observer = {};
    bool has_site = observer_load(&args, batch.first_thread + own_lane(), &observer);
    uint32_t open = batch_facing(&args, &batch, &observer);
    int32_t slot = has_site ? (int32_t)observer.site.slot : -1, settled = 0;
    if (args.tree.triangle_count >= LEAST_TRIANGLES && __any_sync(ALL_LANES, open) &&
        !__any_sync(ALL_LANES, open && observer_is_far(&observer)))
        settled = trace_together<IS_LIMITED>(&args, &batch, &observer, &memories[warp], &open);
    if (settled < batch.count && open >> settled)
        open &= ~trace_alone(&args, run, open >> settled << settled);
    if (slot >= 0)
        batch_write(&args, &batch, slot, open);
}

CUDA_LAUNCHER(sky_trace_open, args, count, stream)
{
    auto kernel = args->max_distance < INFINITY ? sky_open_kernel<true> : sky_open_kernel<false>;
    kernel<<<blocks_for(count, BLOCK_WARPS * LANES), BLOCK_WARPS * LANES, 0, stream>>>(*args, count);
    return cudaGetLastError();
}
