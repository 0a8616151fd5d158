/* The search of nearest.h on the GPU. A warp is one batch: each lane owns a site, but works on whichever task it pops,
 * so no lane waits for the longest search. Sites start from the warp's frontier, not from the root.
 *
 * From the bottom of the file up: search_runs gives each lane its sites and their first candidates; search_batch starts
 * a batch; run_tasks chooses the next step; open_nodes and test_leaves are the two kinds of step. */
#include "kernels/query/nearest/frontier_gpu.h"

static_assert(BATCH_SITES == LANES);

/* A stack in shared memory, above 32 words of padding that a pop may read. Every lane must make each call. */
typedef struct {
    uint32_t *words;
    int count;
} WarpStack;

DEVICE void stack_push(WarpStack *stack, bool wanted, uint32_t word)
{
    uint32_t pushing = __ballot_sync(ALL_LANES, wanted), *place = stack->words + (stack->count + lanes_before(pushing));
    if (wanted)
        *place = word;
    stack->count += __popc(pushing);
}

/* Takes off `count` words, and reads the one at `index` among them. False if that is padding. */
DEVICE bool stack_pop(WarpStack *stack, int count, int index, uint32_t *word)
{
    int place = stack->count + index - count;
    *word = stack->words[place];
    stack->count = max(stack->count - count, 0);
    return place >= 0;
}

enum { NODE_ROWS = 8, NODE_ROOM = NODE_ROWS * LANES };

/* A warp's shared memory. */
typedef struct {
    Frontier frontier;
    uint32_t squared[LANES], indices[LANES], positions[LANES]; /* each site's best so far */
    uint32_t node_padding[LANES];
    uint32_t nodes[NODE_ROOM] __attribute__((aligned(16))); /* also the frontier's scratch, while it is empty */
    uint32_t leaf_padding[LANES], leaves[3 * LANES];
} WarpMemory;

/* A lane's registers: its own site, and its copy of the stacks' heights. Other lanes read the site by shuffles. */
typedef struct {
    Vec3 point;  /* scaled by CLAMP_SCALE */
    float limit; /* see limit_after; scaled likewise */
    uint32_t skipped;
    uint32_t near_boxes; /* a bit for each box of the frontier that is still to be opened */
    WarpStack nodes, leaves;
    int spilled_rows;
} LaneState;

DEVICE void push_own_task(LaneState *lane, bool wanted, uint32_t child)
{
    stack_push(&lane->nodes, wanted && !bvh_is_leaf(child), task_of(child, own_lane()));
    stack_push(&lane->leaves, wanted && bvh_is_leaf(child), task_of(child, own_lane()));
    __syncwarp();
}

/* The point and the result are both scaled by CLAMP_SCALE. */
DEVICE float scaled_distance_squared(const Obb *obb, Vec3 point)
{
    Vec3 within = vec3_abs(obb_to_local(obb, vec3_add_scaled(point, obb->centre, -CLAMP_SCALE)));
    return clamped_length_squared(vec3_add_scaled(within, obb_half_size(obb), -CLAMP_SCALE));
}

/* Each lane pops a node, and pushes the children that are within the limit of the task's site, the nearer on top. */
DEVICE void open_nodes(LaneState *lane, const NearestTree *tree)
{
    uint32_t task;
    bool taken = stack_pop(&lane->nodes, LANES, own_lane(), &task);
    uint32_t owner = task % LANES;
    Obb one = tree->nodes[task >> TASK_SITE_BITS].boxes[0], other = tree->nodes[task >> TASK_SITE_BITS].boxes[1];
    Vec3 point = vec3_of_lane(lane->point, task);
    float limit = __shfl_sync(ALL_LANES, lane->limit, task);
    limit = taken ? limit : -1;
    float to_one = scaled_distance_squared(&one, point), to_other = scaled_distance_squared(&other, point);
    uint32_t far = to_other < to_one ? one.child : other.child, near = to_other < to_one ? other.child : one.child;
    float to_far = max_f(to_one, to_other), to_near = min_f(to_one, to_other);
    __syncwarp();
    /* BVH_LEAF is the sign bit. */
    stack_push(&lane->nodes, to_far <= limit && (int)far >= 0, task_of(far, owner));
    stack_push(&lane->nodes, to_near <= limit && (int)near >= 0, task_of(near, owner));
    stack_push(&lane->leaves, to_far <= limit && (int)far < 0, task_of(far, owner));
    stack_push(&lane->leaves, to_near <= limit && (int)near < 0, task_of(near, owner));
    __syncwarp();
}

/* Several lanes may have a candidate for one site. Atomics settle the least distance, then the lowest index among those
 * that tie, and the winner writes its position. */
DEVICE void update_best(WarpMemory *shared, bool wanted, uint32_t owner, Candidate found)
{
    uint32_t squared = float_bits(found.squared), before = 0;
    if (wanted)
        before = atomic_min_u32(&shared->squared[owner], squared);
    __syncwarp();
    wanted = wanted && shared->squared[owner] == squared;
    if (wanted && squared < before)
        shared->indices[owner] = NO_PRIMITIVE;
    __syncwarp();
    if (wanted)
        atomic_min_u32(&shared->indices[owner], found.index);
    __syncwarp();
    if (wanted && shared->indices[owner] == found.index)
        shared->positions[owner] = found.position;
    __syncwarp();
}

DEVICE Candidate own_best(const WarpMemory *shared)
{
    return {shared->positions[own_lane()], shared->indices[own_lane()], float_from_bits(shared->squared[own_lane()])};
}

template <int corners> constexpr int LEAF_LANES = corners == 3 ? 2 : 1;

/* LEAF_LANES lanes share each leaf. To keep the loop uniform, they test as many primitives as the largest leaf has: any
 * extra ones belong to the next leaf, and are valid candidates too. */
template <int corners> DEVICE void test_leaves(WarpMemory *shared, LaneState *lane, const NearestQuery *query)
{
    const NearestTree *tree = &query->tree;
    uint32_t task, sharing = LEAF_LANES<corners>;
    bool taken = stack_pop(&lane->leaves, LANES / sharing, own_lane() / sharing, &task);
    Vec3 point = vec3_scale(vec3_of_lane(lane->point, task), 1 / CLAMP_SCALE);
    float limit = __shfl_sync(ALL_LANES, lane->limit, task) * (1 / (CLAMP_SCALE * CLAMP_SCALE));
    uint32_t skipped = corners == 1 ? __shfl_sync(ALL_LANES, lane->skipped, task) : NO_PRIMITIVE;
    uint32_t first = (task >> TASK_SITE_BITS) + own_lane() % sharing;
    Candidate best = no_candidate(INFINITY);
    for (uint32_t done = 0; done < tree->leaf_size; done += usual_leaf_size(corners)) {
#pragma unroll(corners == 3 ? 1 : 8)
        for (uint32_t k = 0; k < usual_leaf_size(corners); k += sharing) {
            uint32_t position = min(first + done + k, tree->count - 1);
            Primitive primitive = primitive_load(tree, position, corners);
            Candidate found = {position, primitive_index(&primitive.a),
                               primitive_distance_squared(&primitive, corners, point)};
            if (candidate_key(found) < candidate_key(best) && (corners > 1 || found.index != skipped))
                best = found;
        }
    }
    update_best(shared, taken && best.squared <= limit, task % LANES, best);
    lane->limit = limit_after(own_best(shared), &query->limits) * (CLAMP_SCALE * CLAMP_SCALE);
}

/* When the stack of nodes is full, its lower half moves to the lanes' local memory, in rows of 32. A node's children
 * lie at most a row above it, so there are never more rows than BVH_MOST_DEPTH. */
DEVICE void spill_nodes(WarpMemory *shared, LaneState *lane, uint32_t *spilled)
{
    for (int row = 0; row < NODE_ROWS / 2; row++) {
        spilled[lane->spilled_rows++] = shared->nodes[row * LANES + own_lane()];
        shared->nodes[row * LANES + own_lane()] = shared->nodes[NODE_ROOM / 2 + row * LANES + own_lane()];
    }
    lane->nodes.count -= NODE_ROOM / 2;
    __syncwarp();
}

DEVICE void restore_nodes(WarpMemory *shared, LaneState *lane, const uint32_t *spilled)
{
    for (int row = NODE_ROWS / 2 - 1; row >= 0; row--)
        shared->nodes[row * LANES + own_lane()] = spilled[--lane->spilled_rows];
    lane->nodes.count += NODE_ROOM / 2;
    __syncwarp();
}

/* The main loop. It opens nodes until the leaves fill a step, and then tests those. Whenever the nodes would not fill a
 * step, each site adds one of its frontier boxes. Adding them late lets the limits fall first. */
template <int corners> DEVICE void run_tasks(WarpMemory *shared, LaneState *lane, const NearestQuery *query)
{
    uint32_t spilled[BVH_MOST_DEPTH];
    for (;;) {
        bool can_enter = lane->spilled_rows == 0 && __any_sync(ALL_LANES, lane->near_boxes);
        int fewest = can_enter ? LANES : 1, leaves = LANES / LEAF_LANES<corners>;
        while (lane->nodes.count >= fewest && lane->nodes.count < NODE_ROOM - LANES && lane->leaves.count < leaves)
            open_nodes(lane, &query->tree);
        if (lane->nodes.count >= NODE_ROOM - LANES) {
            spill_nodes(shared, lane, spilled);
        } else if (lane->leaves.count >= leaves || (lane->leaves.count >= 1 && !can_enter && lane->spilled_rows == 0)) {
            do
                test_leaves<corners>(shared, lane, query);
            while (lane->leaves.count >= leaves);
        } else if (can_enter) {
            push_own_task(lane, lane->near_boxes, shared->frontier.boxes[__ffs(lane->near_boxes | 1u << 31) - 1].child);
            lane->near_boxes &= lane->near_boxes - 1;
        } else if (lane->spilled_rows > 0) {
            restore_nodes(shared, lane, spilled);
        } else {
            return;
        }
    }
}

/* Every lane must call this, also one without a site. `found` is the first candidate. */
template <int corners>
DEVICE Candidate search_batch(WarpMemory *shared, const NearestQuery *query, bool searching, Vec3 point,
                              uint32_t skipped, Candidate found)
{
    shared->squared[own_lane()] = float_bits(found.squared);
    shared->indices[own_lane()] = found.index;
    shared->positions[own_lane()] = found.position;
    float limit = searching ? limit_after(found, &query->limits) : -1;
    LaneState lane = {vec3_scale(point, CLAMP_SCALE),
                      limit * (CLAMP_SCALE * CLAMP_SCALE),
                      skipped,
                      0,
                      {shared->nodes},
                      {shared->leaves}};
    bool from_root = limit >= 0 && !frontier_covers(&shared->frontier, point, limit);
    lane.near_boxes =
        frontier_near_boxes(&shared->frontier, (SearchBall *)shared->nodes, point, from_root ? -1 : limit);
    push_own_task(&lane, from_root, query->tree.root);
    run_tasks<corners>(shared, &lane, query);
    return own_best(shared);
}

/* The primitive at position `guess` as a candidate, if there is one and the site may find it. */
DEVICE Candidate candidate_at(const NearestTree *tree, int corners, uint32_t guess, Vec3 point,
                              const SearchLimits *limits, uint32_t skipped)
{
    if (guess < tree->count) {
        Primitive primitive = primitive_load(tree, guess, corners);
        Candidate found = {guess, primitive_index(&primitive.a),
                           primitive_distance_squared(&primitive, corners, point)};
        if (found.squared <= limits->most_squared && found.index != skipped)
            return found;
    }
    return no_candidate(limits->most_squared);
}

enum { WARPS = 2, THREADS = WARPS * (int)LANES };
enum { LONGEST_RUN = 4, SITES_PER_TURN = 1500000 }; /* longer runs share more, but have a coarser frontier */

/* Twenty blocks still leave a thread the registers that triangles need, but some architectures hold only sixteen. */
#if __CUDA_ARCH__ % 100 == 0
#define RESIDENT_BLOCKS 20
#else
#define RESIDENT_BLOCKS 16
#endif

/* The best of `count` guesses: the lane's own, then those of the lanes at +1, -2 and +4. */
template <int corners>
DEVICE Candidate best_of_guesses(const NearestQuery *query, Vec3 point, uint32_t skipped, uint32_t guess, int count)
{
    Candidate best = no_candidate(query->limits.most_squared);
#pragma unroll 1
    for (int apart = 0; count > 0; count--, apart = apart ? -2 * apart : 1) {
        Candidate offered = candidate_at(&query->tree, corners, __shfl_sync(ALL_LANES, guess, own_lane() + apart),
                                         point, &query->limits, skipped);
        best = candidate_key(offered) < candidate_key(best) ? offered : best;
        guess = best.position;
    }
    return best;
}

/* Each lane takes a run of neighbouring sites in turn, and starts each from what it found for the one before. */
template <int corners>
static __global__ void __launch_bounds__(THREADS, corners == 3 ? RESIDENT_BLOCKS : 16)
    search_runs(const __grid_constant__ NearestArgs args, int run)
{
    __shared__ WarpMemory memory[WARPS];
    WarpMemory *shared =
        &memory[__shfl_sync(ALL_LANES, threadIdx.x / LANES, 0)]; /* so that the compiler sees it is uniform */
    shared->node_padding[own_lane()] = shared->leaf_padding[own_lane()] = 0;
    const NearestQuery *query = &args.query;
    int64_t first = args.first + (blockIdx.x * (int64_t)THREADS + threadIdx.x) * run;
    uint32_t guess = NO_PRIMITIVE;
    for (int turn = 0; turn < run; turn++) {
        Site site = {};
        bool has_site = first + turn < args.end && site_load(&args.chunk, first + turn, &site);
        bool searching = has_site && is_searched_in_f32(&query->tree, &site);
        if (turn == 0) {
            frontier_find(&shared->frontier, shared->nodes, query, searching, site.position);
            guess = searching ? frontier_guess(&shared->frontier, query, site.position) : guess;
        }
        uint32_t skipped = skipped_index(&args, &site);
        Candidate found = best_of_guesses<corners>(query, site.position, skipped, guess, turn == 0 ? 4 : 2);
        found = search_batch<corners>(shared, query, searching, site.position, skipped, found);
        if (has_site)
            write_result(&args, first + turn, &site, searching ? found : not_searched(&site));
        guess = found.position;
        __syncwarp();
    }
}

CUDA_LAUNCHER(find_nearest, args, count, stream)
{
    int corners = args->query.tree.corners;
    int run = (int)min_i64(divide_up(count, SITES_PER_TURN), LONGEST_RUN);
    auto kernel = corners == 3 ? search_runs<3> : corners == 2 ? search_runs<2> : search_runs<1>;
    kernel<<<blocks_for(count, THREADS * run), THREADS, 0, stream>>>(*args, run);
    return cudaGetLastError();
}
