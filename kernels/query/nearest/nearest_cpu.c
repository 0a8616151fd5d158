/* The search of nearest.h on the CPU. A step pops 32 tasks, transposes the sites and the boxes or primitives that they
 * name into columns, and runs loops without branches over those, which the compiler vectorises. */
#include "kernels/query/nearest/facing.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

enum { WIDTH = BATCH_SITES, VECTOR = 8 }; /* the tasks of a step, and the floats in a register */
enum { RUN_SITES = 16 };                  /* consecutive sites, each of which starts from the answer before it */

/* Compilers vectorise neither the transposition nor the compaction below, so these two use intrinsics. */
typedef struct {
    float x[WIDTH], y[WIDTH], z[WIDTH], w[WIDTH];
} __attribute__((aligned(32))) Columns;

static inline Vec3 column_point(const Columns *columns, int i)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): it does not see that vector stores fill the columns */
    return vec3(columns->x[i], columns->y[i], columns->z[i]);
}

/* Row i is the four words that lie offsets[i] bytes into the table. */
static inline void columns_gather(Columns *columns, const void *table, const size_t offsets[WIDTH])
{
    const char *bytes = table;
#ifdef __AVX2__
    UNROLL
    for (int i = 0; i < WIDTH; i += VECTOR) {
        __m256 rows[4];
        UNROLL
        for (int k = 0; k < 4; k++)
            rows[k] = _mm256_loadu2_m128((const float *)(bytes + offsets[i + k + 4]),
                                         (const float *)(bytes + offsets[i + k]));
        __m256 xy_low = _mm256_unpacklo_ps(rows[0], rows[1]), xy_high = _mm256_unpacklo_ps(rows[2], rows[3]);
        __m256 zw_low = _mm256_unpackhi_ps(rows[0], rows[1]), zw_high = _mm256_unpackhi_ps(rows[2], rows[3]);
        _mm256_store_ps(columns->x + i, _mm256_shuffle_ps(xy_low, xy_high, 0x44));
        _mm256_store_ps(columns->y + i, _mm256_shuffle_ps(xy_low, xy_high, 0xee));
        _mm256_store_ps(columns->z + i, _mm256_shuffle_ps(zw_low, zw_high, 0x44));
        _mm256_store_ps(columns->w + i, _mm256_shuffle_ps(zw_low, zw_high, 0xee));
    }
#else
    float *const each[4] = {columns->x, columns->y, columns->z, columns->w};
    for (int i = 0; i < WIDTH; i++)
        for (int k = 0; k < 4; k++)
            memcpy(&each[k][i], bytes + offsets[i] + k * sizeof(float), sizeof(float));
#endif
}

/* Appends the values whose flag is negative, and returns the list's new length. It may write a vector past that. */
static inline int append_flagged(uint32_t *list, int length, const uint32_t values[WIDTH], const int32_t flags[WIDTH])
{
#ifdef __AVX2__
    UNROLL
    for (int i = 0; i < WIDTH; i += VECTOR) {
        unsigned flagged = (unsigned)_mm256_movemask_ps(_mm256_loadu_ps((const float *)flags + i));
        uint64_t places = _pext_u64(0x0706050403020100u, _pdep_u64(flagged, 0x0101010101010101u) * 0xff);
        __m256i packed = _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const __m256i *)(values + i)),
                                                     _mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)places)));
        _mm256_storeu_si256((__m256i *)(list + length), packed);
        length += count_ones_u32(flagged);
    }
#else
    for (int i = 0; i < WIDTH; i++) {
        list[length] = values[i];
        length += flags[i] < 0;
    }
#endif
    return length;
}

/* The bottom WIDTH entries of each stack are padding, so that a step can always read WIDTH tasks. The second stack
 * holds single primitives: one that does not end its leaf pushes the next. */
typedef struct {
    SearchBall balls[BATCH_SITES];
    Candidate best[BATCH_SITES];
    uint32_t skipped[BATCH_SITES];
    uint32_t nodes[WIDTH * (BVH_MOST_DEPTH + 4)], primitives[WIDTH * 4];
    int node_top, primitive_top;
} Batch;

typedef struct {
    uint32_t tasks[WIDTH];
    int32_t is_task[WIDTH]; /* -1, or 0 for padding */
    size_t offsets[WIDTH];  /* of each task's node or primitive, in bytes */
    Columns balls;          /* of each task's site; w is the limit */
} Step;

static inline void pop_tasks(Step *step, const Batch *batch, const uint32_t *stack, int *top, size_t bytes_each)
{
    int first = *top - WIDTH;
    size_t ball_offsets[WIDTH];
    *top = max_i(first, WIDTH);
    memcpy(step->tasks, stack + first, sizeof step->tasks);
    for (int i = 0; i < WIDTH; i++) {
        step->is_task[i] = -(first + i >= WIDTH);
        step->offsets[i] = (step->tasks[i] >> TASK_SITE_BITS) * bytes_each;
        ball_offsets[i] = step->tasks[i] % BATCH_SITES * sizeof(SearchBall);
    }
    columns_gather(&step->balls, batch->balls, ball_offsets);
}

/* The left or the right child of each of a step's nodes. */
typedef struct {
    float squared[WIDTH];
    uint32_t references[WIDTH];
} Children;

static inline void measure_boxes(Children *children, const Step *step, const Obb *first)
{
    Columns front, back; /* the two halves of an Obb */
    columns_gather(&front, &first->centre, step->offsets);
    columns_gather(&back, first->packed, step->offsets);
    for (int i = 0; i < WIDTH; i++) {
        Obb obb = {
            column_point(&front, i), front.w[i], {float_bits(back.x[i]), float_bits(back.y[i]), float_bits(back.z[i])}};
        children->squared[i] = obb_distance_squared(&obb, column_point(&step->balls, i));
        children->references[i] = float_bits(back.w[i]);
    }
}

/* Pushes the nearer or the farther child of each node, if it is within its site's limit. BVH_LEAF is the sign bit. */
static inline void push_children(Batch *batch, const Step *step, const Children *left, const Children *right,
                                 bool nearer)
{
    uint32_t tasks[WIDTH];
    int32_t is_node[WIDTH], is_leaf[WIDTH];
    for (int i = 0; i < WIDTH; i++) {
        uint32_t left_child = left->references[i], right_child = right->references[i];
        float to_left = left->squared[i], to_right = right->squared[i];
        uint32_t child = (to_right < to_left) == nearer ? right_child : left_child;
        int32_t wanted =
            step->is_task[i] & -((nearer ? min_f(to_left, to_right) : max_f(to_left, to_right)) <= step->balls.w[i]);
        tasks[i] = task_of(child, step->tasks[i] % BATCH_SITES);
        is_leaf[i] = wanted & (int32_t)child;
        is_node[i] = wanted & ~(int32_t)child;
    }
    batch->node_top = append_flagged(batch->nodes, batch->node_top, tasks, is_node);
    batch->primitive_top = append_flagged(batch->primitives, batch->primitive_top, tasks, is_leaf);
}

static inline void open_nodes(Batch *batch, const NearestTree *tree)
{
    Step step;
    Children left, right;
    pop_tasks(&step, batch, batch->nodes, &batch->node_top, sizeof(NearestNode));
    measure_boxes(&left, &step, &tree->nodes->boxes[0]);
    measure_boxes(&right, &step, &tree->nodes->boxes[1]);
    push_children(batch, &step, &left, &right, false);
    push_children(batch, &step, &left, &right, true);
}

static inline void test_primitives(Batch *batch, const NearestQuery *query, int corners)
{
    Step step;
    Columns columns[3]; /* one for each corner; w is its tag, whose sign bit is LAST_IN_LEAF */
    pop_tasks(&step, batch, batch->primitives, &batch->primitive_top, (size_t)corners * sizeof(Corner));
    UNROLL
    for (int k = 0; k < corners; k++)
        columns_gather(&columns[k], query->tree.primitives + k, step.offsets);

    float squared[WIDTH];
    uint32_t next[WIDTH], rows[WIDTH], within[WIDTH + VECTOR];
    int32_t has_next[WIDTH], is_within[WIDTH];
    for (int i = 0; i < WIDTH; i++) {
        Primitive primitive = {{column_point(&columns[0], i)},
                               {column_point(&columns[corners > 1], i)},
                               {column_point(&columns[corners - 1], i)}};
        squared[i] = primitive_distance_squared(&primitive, corners, column_point(&step.balls, i));
        is_within[i] = step.is_task[i] & -(squared[i] <= step.balls.w[i]);
        has_next[i] = step.is_task[i] & ~(int32_t)float_bits(columns[0].w[i]);
        next[i] = step.tasks[i] + task_of(1, 0);
        rows[i] = (uint32_t)i;
    }
    batch->primitive_top = append_flagged(batch->primitives, batch->primitive_top, next, has_next);

    /* Several tasks may be for one site, so the few that are within its limit update it one at a time. */
    for (int k = 0, count = append_flagged(within, 0, rows, is_within); k < count; k++) {
        uint32_t i = within[k], site = step.tasks[i] % BATCH_SITES;
        Candidate found = {step.tasks[i] >> TASK_SITE_BITS, float_bits(columns[0].w[i]) & ~LAST_IN_LEAF, squared[i]};
        if (candidate_key(found) < candidate_key(batch->best[site]) && found.index != batch->skipped[site]) {
            batch->best[site] = found;
            batch->balls[site].limit = limit_after(found, &query->limits);
        }
    }
}

/* The stack of primitives starts with the sites' guesses, which set the limits before any box is opened. After that,
 * primitives wait until they fill a step or no node is left. */
static inline void search_among(Batch *batch, const NearestQuery *query, int corners)
{
    while (batch->primitive_top > WIDTH)
        test_primitives(batch, query, corners);
    uint32_t root = query->tree.root;
    for (uint32_t site = 0; site < BATCH_SITES; site++) {
        if (batch->balls[site].limit < 0)
            continue;
        if (bvh_is_leaf(root))
            batch->primitives[batch->primitive_top++] = task_of(root, site);
        else
            batch->nodes[batch->node_top++] = task_of(root, site);
    }
    while (batch->node_top > WIDTH || batch->primitive_top > WIDTH)
        if (batch->primitive_top >= 2 * WIDTH || batch->node_top == WIDTH)
            test_primitives(batch, query, corners);
        else
            open_nodes(batch, &query->tree);
}

/* With a constant count of corners, each call is compiled for its kind of primitive. */
static __attribute__((flatten, noinline)) void search_batch(Batch *batch, const NearestQuery *query)
{
    if (query->tree.corners == 3)
        search_among(batch, query, 3);
    else if (query->tree.corners == 2)
        search_among(batch, query, 2);
    else
        search_among(batch, query, 1);
}

/* Puts a site in place i of the batch. Its guess is the answer of the site that had this place before, if any. */
static void start_site(Batch *batch, const NearestArgs *args, uint32_t i, const Site *site, bool starts_run)
{
    const NearestQuery *query = &args->query;
    uint32_t guess = batch->best[i].position;
    if (starts_run || guess == NEEDS_F64)
        guess = guess_by_descent(&query->tree, query->tree.root, site->position, &query->limits);
    batch->skipped[i] = skipped_index(args, site);
    batch->best[i] = no_candidate(query->limits.most_squared);
    batch->balls[i] = (SearchBall){site->position, limit_after(batch->best[i], &query->limits)};
    if (guess != NO_PRIMITIVE)
        batch->primitives[batch->primitive_top++] = task_of(guess, i);
}

/* Searches for site number `turn` of each of the 32 runs that begin at thread `first`. */
static __attribute__((flatten)) void search_turn(Batch *batch, const NearestArgs *args, int64_t first, int64_t end,
                                                 int turn)
{
    const NearestQuery *query = &args->query;
    Site sites[BATCH_SITES];
    bool has_site[BATCH_SITES];
    for (uint32_t i = 0; i < BATCH_SITES; i++) {
        int64_t thread = first + i * RUN_SITES + turn;
        has_site[i] = thread < end && site_load(&args->chunk, thread, &sites[i]);
        batch->balls[i].limit = -1;
        if (has_site[i] && is_searched_in_f32(&query->tree, &sites[i]))
            start_site(batch, args, i, &sites[i], turn == 0);
        else if (has_site[i])
            batch->best[i] = not_searched(&sites[i]);
        else if (turn == 0)
            batch->best[i].position = NEEDS_F64; /* so that the run's first site makes its own guess */
    }

    search_batch(batch, query);
    for (uint32_t i = 0; i < BATCH_SITES; i++)
        if (has_site[i])
            write_result(args, first + i * RUN_SITES + turn, &sites[i], batch->best[i]);
}

/* Guesses never pass from one run to another, so that no answer depends on the number of threads. */
CPU_KERNEL(find_nearest, args, begin, end, (BATCH_SITES * RUN_SITES))
{
    Batch batch = {.node_top = WIDTH, .primitive_top = WIDTH};
    for (int64_t first = begin; first < end; first += BATCH_SITES * RUN_SITES)
        for (int turn = 0; turn < RUN_SITES && first + turn < end; turn++)
            search_turn(&batch, args, args->first + first, args->first + end, turn);
}

/* Each place of the batch takes consecutive balls in turn, and guesses the answer of the one before. */
void nearest_within_each(const NearestTree *tree, const SearchBall *balls, int count, Candidate *found)
{
    if (!fits_in_tasks(tree)) {
        for (int i = 0; i < count; i++)
            found[i] = nearest_within(tree, balls[i].point, balls[i].limit);
        return;
    }
    NearestQuery query = {*tree};
    Batch batch = {.node_top = WIDTH, .primitive_top = WIDTH};
    for (int turn = 0, turns = (int)divide_up(count, BATCH_SITES); turn < turns; turn++) {
        for (int place = 0, i = turn; place < BATCH_SITES; place++, i += turns) {
            batch.balls[place].limit = -1;
            if (i >= count)
                continue;
            batch.skipped[place] = NO_PRIMITIVE;
            batch.best[place] = no_candidate(balls[i].limit);
            batch.balls[place] = (SearchBall){balls[i].point, pruning_limit(balls[i].limit)};
            if (turn > 0 && found[i - 1].position != NO_PRIMITIVE)
                batch.primitives[batch.primitive_top++] = task_of(found[i - 1].position, (uint32_t)place);
        }
        search_batch(&batch, &query);
        for (int place = 0, i = turn; i < count; place++, i += turns)
            found[i] = batch.best[place];
    }
}
