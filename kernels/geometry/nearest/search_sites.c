/* The CPU's search. One site's walk is a chain of cache misses and wrong guesses at branches. So, as on the GPU, the
 * open nodes and leaves of many sites wait in two stacks, and each step takes a vector's worth without branching. */
#include "kernels/geometry/nearest/columns.h"
#include "kernels/geometry/nearest/project_kernels.h"

enum { RUN_SITES = 16 };

/* A stack starts with a step's worth of spare entries, so that a step can always read the whole width. */
typedef struct {
    LaneSite sites[LANES];
    Found best[LANES];
    uint32_t skipped[LANES];
    uint32_t nodes[WIDTH + LANES + WIDTH * (BVH_MOST_DEPTH + 1)], primitives[WIDTH + LANES + 2 * WIDTH];
    int node_top, primitive_top;
} Pool;

typedef struct {
    uint32_t work[WIDTH];
    int32_t taken[WIDTH]; /* -1, or 0 for a spare entry */
    size_t offsets[WIDTH];
    Columns sites;
} Step;

static inline void take_step(Step *step, const Pool *pool, const uint32_t *stack, int *top, size_t bytes_each)
{
    int first = *top - WIDTH;
    size_t site_offsets[WIDTH];
    *top = max_i(first, WIDTH);
    memcpy(step->work, stack + first, sizeof step->work);
    for (int i = 0; i < WIDTH; i++) {
        step->taken[i] = -(first + i >= WIDTH);
        step->offsets[i] = (step->work[i] >> LANE_BITS) * bytes_each;
        site_offsets[i] = step->work[i] % LANES * sizeof(LaneSite);
    }
    columns_gather(&step->sites, pool->sites, site_offsets);
}

/* One side of each of a step's nodes. */
typedef struct {
    float squared[WIDTH];
    uint32_t children[WIDTH];
} Sides;

static inline void measure_sides(Sides *sides, const Step *step, const Bound *first)
{
    Columns front, back;
    columns_gather(&front, &first->centre, step->offsets);
    columns_gather(&back, first->packed, step->offsets);
    for (int i = 0; i < WIDTH; i++) {
        Bound bound = {
            column_point(&front, i), front.w[i], {float_bits(back.x[i]), float_bits(back.y[i]), float_bits(back.z[i])}};
        sides->squared[i] = bound_distance_squared(&bound, column_point(&step->sites, i));
        sides->children[i] = float_bits(back.w[i]);
    }
}

static inline void push_children(Pool *pool, const Step *step, const Sides *left, const Sides *right, bool nearer)
{
    uint32_t work[WIDTH];
    int32_t is_node[WIDTH], is_leaf[WIDTH];
    for (int i = 0; i < WIDTH; i++) {
        uint32_t left_child = left->children[i], right_child = right->children[i];
        float to_left = left->squared[i], to_right = right->squared[i];
        uint32_t child = (to_right < to_left) == nearer ? right_child : left_child;
        int32_t wanted =
            step->taken[i] & -((nearer ? min_f(to_left, to_right) : max_f(to_left, to_right)) <= step->sites.w[i]);
        work[i] = work_of(child, step->work[i] % LANES);
        is_leaf[i] = wanted & (int32_t)child;
        is_node[i] = wanted & ~(int32_t)child;
    }
    pool->node_top = append_flagged(pool->nodes, pool->node_top, work, is_node);
    pool->primitive_top = append_flagged(pool->primitives, pool->primitive_top, work, is_leaf);
}

static inline void open_nodes(Pool *pool, const NearestTree *tree)
{
    Step step;
    Sides left, right;
    take_step(&step, pool, pool->nodes, &pool->node_top, sizeof(NearestNode));
    measure_sides(&left, &step, &tree->nodes->sides[0]);
    measure_sides(&right, &step, &tree->nodes->sides[1]);
    push_children(pool, &step, &left, &right, false);
    push_children(pool, &step, &left, &right, true);
}

static inline void offer(Pool *pool, uint32_t lane, Found found, const SearchLimits *limits)
{
    if (found_rank(found) < found_rank(pool->best[lane]) && found.index != pool->skipped[lane]) {
        pool->best[lane] = found;
        pool->sites[lane].limit = limit_after(found, limits);
    }
}

/* A primitive that does not end its leaf is followed by the next. */
static inline void try_primitives(Pool *pool, const Projection *projection, int corners)
{
    Step step;
    Columns columns[3];
    take_step(&step, pool, pool->primitives, &pool->primitive_top, (size_t)corners * sizeof(Corner));
    UNROLL
    for (int k = 0; k < corners; k++)
        columns_gather(&columns[k], projection->tree.primitives + k, step.offsets);

    float squared[WIDTH];
    uint32_t next[WIDTH], rows[WIDTH], promising[WIDTH + VECTOR];
    int32_t has_next[WIDTH], is_promising[WIDTH];
    for (int i = 0; i < WIDTH; i++) {
        Primitive primitive = {{column_point(&columns[0], i)},
                               {column_point(&columns[corners > 1], i)},
                               {column_point(&columns[corners - 1], i)}};
        squared[i] = primitive_distance_squared(&primitive, corners, column_point(&step.sites, i));
        is_promising[i] = step.taken[i] & -(squared[i] <= step.sites.w[i]);
        has_next[i] = step.taken[i] & ~(int32_t)float_bits(columns[0].w[i]);
        next[i] = step.work[i] + LANES;
        rows[i] = (uint32_t)i;
    }
    pool->primitive_top = append_flagged(pool->primitives, pool->primitive_top, next, has_next);
    for (int k = 0, count = append_flagged(promising, 0, rows, is_promising); k < count; k++) {
        uint32_t i = promising[k];
        Found found = {step.work[i] >> LANE_BITS, float_bits(columns[0].w[i]) & ~ENDS_LEAF, squared[i]};
        offer(pool, step.work[i] % LANES, found, &projection->limits);
    }
}

static inline void drain(Pool *pool, const Projection *projection, int corners)
{
    while (pool->node_top > WIDTH || pool->primitive_top > WIDTH)
        if (pool->primitive_top >= 2 * WIDTH || pool->node_top == WIDTH)
            try_primitives(pool, projection, corners);
        else
            open_nodes(pool, &projection->tree);
}

/* The lane starts from what it found for its site before, if that was searched for. */
static void enter_site(Pool *pool, const ProjectArgs *args, uint32_t lane, const Site *site)
{
    const NearestTree *tree = &args->projection.tree;
    const SearchLimits *limits = &args->projection.limits;
    Vec3 point = site->position;
    uint32_t hint = pool->best[lane].position;
    hint = hint == FOUND_LATER ? hint_by_descent(tree, point, limits) : hint;
    pool->skipped[lane] = skipped_index(args, site);
    pool->best[lane] = found_from_hint(tree, tree->corners, hint, point, limits, pool->skipped[lane]);
    pool->sites[lane] = (LaneSite){point, limit_after(pool->best[lane], limits)};
    if (bvh_is_leaf(tree->root))
        pool->primitives[pool->primitive_top++] = lane;
    else
        pool->nodes[pool->node_top++] = work_of(tree->root, lane);
}

/* One site for each lane, a run apart. */
static __attribute__((flatten)) void search_lanes(Pool *pool, const ProjectArgs *args, int64_t first, int64_t end)
{
    Site sites[LANES];
    bool has_site[LANES];
    for (uint32_t lane = 0; lane < LANES; lane++)
        has_site[lane] =
            first + lane * RUN_SITES < end && site_load(&args->chunk, first + lane * RUN_SITES, &sites[lane]);
    for (uint32_t lane = 0; lane < LANES; lane++)
        if (has_site[lane] && is_searched_quickly(args, &sites[lane]))
            enter_site(pool, args, lane, &sites[lane]);
        else if (has_site[lane])
            pool->best[lane] = found_without_search(&sites[lane]);

    if (args->projection.tree.corners == 3)
        drain(pool, &args->projection, 3);
    else if (args->projection.tree.corners == 2)
        drain(pool, &args->projection, 2);
    else
        drain(pool, &args->projection, 1);

    for (uint32_t lane = 0; lane < LANES; lane++)
        if (has_site[lane])
            write_found(args, first + lane * RUN_SITES, &sites[lane], pool->best[lane]);
}

/* Hints stay within a grain, so that an answer under `min_distance` does not depend on the count of threads. */
CPU_KERNEL(search_sites, args, begin, end, (LANES * RUN_SITES))
{
    Pool pool = {.node_top = WIDTH, .primitive_top = WIDTH};
    for (int64_t grain = begin; grain < end; grain += LANES * RUN_SITES) {
        for (int lane = 0; lane < LANES; lane++)
            pool.best[lane].position = FOUND_LATER;
        for (int turn = 0; turn < RUN_SITES; turn++)
            search_lanes(&pool, args, args->first + grain + turn, args->first + end);
    }
}
