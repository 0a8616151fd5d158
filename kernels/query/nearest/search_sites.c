/* The CPU's search. One site's walk is a chain of cache misses and wrong guesses at branches. So, as on the GPU, the
 * open nodes and leaves of many sites wait in two stacks, and each step takes a vector's worth without branching. */
#include "kernels/query/nearest/columns.h"
#include "kernels/query/nearest/frontier.h"

enum { RUN_SITES = 16 };
_Static_assert((int)WIDTH == (int)LANES, "the sites fill one set of columns");

/* A stack starts with a step's worth of spare entries, so that a step can always read the whole width. */
typedef struct {
    Frontier frontier;
    FrontierBox boxes[LANES];
    Columns served; /* the sites as the boxes want them, with a limit below 0 for those that start from the root */
    LaneSite sites[LANES];
    Found best[LANES];
    uint32_t skipped[LANES];
    uint32_t nodes[WIDTH * (BVH_MOST_DEPTH + 4)], primitives[WIDTH * 4];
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

/* Takes steps while they have this much work. */
static inline void drain(Pool *pool, const Projection *projection, int corners, int fewest)
{
    while (pool->node_top >= WIDTH + fewest || pool->primitive_top >= WIDTH + fewest)
        if (pool->primitive_top >= 2 * WIDTH || pool->node_top == WIDTH)
            try_primitives(pool, projection, corners);
        else
            open_nodes(pool, &projection->tree);
}

static inline void push(Pool *pool, uint32_t child, const uint32_t work[WIDTH], const int32_t wanted[WIDTH])
{
    if (bvh_is_leaf(child))
        pool->primitive_top = append_flagged(pool->primitives, pool->primitive_top, work, wanted);
    else
        pool->node_top = append_flagged(pool->nodes, pool->node_top, work, wanted);
}

static inline void enter_box(Pool *pool, uint32_t index)
{
    const Columns *sites = &pool->served;
    FrontierBox box = pool->boxes[index];
    uint32_t child = pool->frontier.bounds[index].child, work[WIDTH];
    int32_t wanted[WIDTH];
    for (int i = 0; i < WIDTH; i++) {
        wanted[i] = -(frontier_box_distance_squared(&box, column_point(sites, i)) <= sites->w[i]);
        work[i] = work_of(child, (uint32_t)i);
    }
    push(pool, child, work, wanted);
}

/* Sites that the frontier does not serve start from the root. */
static inline void choose_starts(Pool *pool, uint32_t root)
{
    Columns *served = &pool->served;
    uint32_t work[WIDTH];
    int32_t from_root[WIDTH];
    for (int i = 0; i < WIDTH; i++) {
        LaneSite site = pool->sites[i];
        bool is_served = frontier_serves(&pool->frontier, site.point, max_f(site.limit, 0));
        from_root[i] = -(!is_served & (site.limit >= 0));
        work[i] = work_of(root, (uint32_t)i);
        site = frontier_site(&pool->frontier, site.point, is_served ? site.limit : -1);
        served->x[i] = site.point.x;
        served->y[i] = site.point.y;
        served->z[i] = site.point.z;
        served->w[i] = site.limit;
    }
    push(pool, root, work, from_root);
}

/* The stack of primitives starts with the hints. */
static inline void search_pool(Pool *pool, const Projection *projection, int corners)
{
    while (pool->primitive_top > WIDTH)
        try_primitives(pool, projection, corners);
    choose_starts(pool, projection->tree.root);
    for (uint32_t box = 0; box <= pool->frontier.count; box++) {
        bool more = box < pool->frontier.count;
        drain(pool, projection, corners, more ? WIDTH : 1);
        if (more)
            enter_box(pool, box);
    }
}

/* The lane starts from what it found for its site before, if that was searched for. */
static void enter_site(Pool *pool, const ProjectArgs *args, uint32_t lane, const Site *site)
{
    const Projection *projection = &args->projection;
    uint32_t hint = pool->best[lane].position;
    hint = hint == FOUND_LATER ? frontier_hint(&pool->frontier, projection, site->position) : hint;
    pool->skipped[lane] = skipped_index(args, site);
    pool->best[lane] = found_nothing(projection->limits.most_squared);
    pool->sites[lane] = (LaneSite){site->position, limit_after(pool->best[lane], &projection->limits)};
    if (hint != FOUND_NOTHING)
        pool->primitives[pool->primitive_top++] = work_of(hint, lane);
}

static void begin_runs(Pool *pool, const ProjectArgs *args, const Site *sites, const bool *searching)
{
    Vec3 points[LANES];
    int count = 0;
    for (uint32_t lane = 0; lane < LANES; lane++) {
        pool->best[lane].position = FOUND_LATER;
        if (searching[lane])
            points[count++] = sites[lane].position;
    }
    frontier_find(&pool->frontier, &args->projection, points, count);
    for (uint32_t box = 0; box < pool->frontier.count; box++)
        pool->boxes[box] = frontier_box(&pool->frontier, box);
}

/* One site for each lane, a run apart. */
static inline void search_lanes(Pool *pool, const ProjectArgs *args, int64_t first, int64_t end, int turn)
{
    Site sites[LANES];
    bool has_site[LANES], searching[LANES];
    for (uint32_t lane = 0; lane < LANES; lane++) {
        int64_t thread = first + lane * RUN_SITES + turn;
        has_site[lane] = thread < end && site_load(&args->chunk, thread, &sites[lane]);
        searching[lane] = has_site[lane] && is_searched_quickly(args, &sites[lane]);
        pool->sites[lane].limit = -1;
    }
    if (turn == 0)
        begin_runs(pool, args, sites, searching);
    for (uint32_t lane = 0; lane < LANES; lane++)
        if (searching[lane])
            enter_site(pool, args, lane, &sites[lane]);
        else if (has_site[lane])
            pool->best[lane] = found_without_search(&sites[lane]);

    if (args->projection.tree.corners == 3)
        search_pool(pool, &args->projection, 3);
    else if (args->projection.tree.corners == 2)
        search_pool(pool, &args->projection, 2);
    else
        search_pool(pool, &args->projection, 1);

    for (uint32_t lane = 0; lane < LANES; lane++)
        if (has_site[lane])
            write_found(args, first + lane * RUN_SITES + turn, &sites[lane], pool->best[lane]);
}

/* Hints stay within a grain, so that an answer under `min_distance` does not depend on the count of threads. */
static __attribute__((flatten)) void search_grains(const ProjectArgs *args, int64_t begin, int64_t end)
{
    Pool pool = {.node_top = WIDTH, .primitive_top = WIDTH};
    for (int64_t grain = begin; grain < end; grain += LANES * RUN_SITES)
        for (int turn = 0; turn < RUN_SITES && grain + turn < end; turn++)
            search_lanes(&pool, args, args->first + grain, args->first + end, turn);
}

#ifdef __AVX2__
/* The same arithmetic, and so the same bits, in vectors that are twice as wide. */
static __attribute__((flatten, target("avx512f,avx512vl,avx512dq"))) void
search_grains_widely(const ProjectArgs *args, int64_t begin, int64_t end)
{
    search_grains(args, begin, end);
}
#endif

CPU_KERNEL(search_sites, args, begin, end, (LANES * RUN_SITES))
{
#ifdef __AVX2__
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq")) {
        search_grains_widely(args, begin, end);
        return;
    }
#endif
    search_grains(args, begin, end);
}
