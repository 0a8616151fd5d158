#include "kernels/bundle/direct.h"

#include "kernels/bundle/dissection.h"
#include "kernels/bundle/passes.h"

/* At a time, since nothing interrupts a fill. */
enum { CLEARED_ENTRIES = 1 << 23 };

/* What has been found out about the problem so far. */
typedef struct {
    Compute *compute;
    DirectTerms terms;
    Direct *direct;
    Arena arena;
    BitMatrix graph, pattern;
    Dissection dissection;
    NodePlaces *places;
    int32_t *unknowns;
    int32_t (*spans)[2]; /* the first and last tile of each node; none if it has no unknowns */
} Study;

static int64_t unknown_count(const Scene *scene, const uint32_t *free_columns)
{
    int64_t count = 0;
    for (int node = 0; node < scene->node_count; node++)
        count += count_ones_u32(free_columns[node]);
    return count;
}

/* Each part of the dissection begins a new tile. */
static int64_t most_tile_columns(const Scene *scene, const uint32_t *free_columns)
{
    return divide_up(unknown_count(scene, free_columns), TILE_SIDE) + scene->camera_count / DISSECTION_LEAST_PART;
}

static size_t graph_bytes(const Scene *scene)
{
    return scene->camera_count * divide_up(scene->camera_count, 64) * sizeof(uint64_t);
}

size_t direct_pair_bytes(const Scene *scene, int64_t pair_count)
{
    size_t lists =
        pair_count * (sizeof(uint64_t) + sizeof(uint32_t)) + compute_sort_bytes(sizeof(uint64_t), pair_count);
    return max_size(lists, graph_bytes(scene)) + scene->point_count * sizeof(uint32_t) +
           compute_scan_bytes(scene->point_count) + scene->node_count * sizeof(NodePlaces) + sizeof(uint64_t);
}

static size_t matrix_bytes(int64_t columns, int64_t tiles)
{
    return cholesky_bytes(columns, tiles) + columns * TILE_SIDE * sizeof(int32_t);
}

size_t direct_dense_bytes(const Scene *scene, const uint32_t *free_columns)
{
    int64_t columns = most_tile_columns(scene, free_columns);
    return matrix_bytes(columns, columns * (columns + 1) / 2);
}

/* Both sides are the work of one step, in units of one observation in one iteration of conjugate gradients. Their
 * number grows with the length of the chain of cameras. */
static bool looks_faster(const Study *study, double tile_products, double depth)
{
    const DirectArgs *args = &study->direct->args;
    double launches = study->compute->tuning->launch_cost;
    double direct = 2.5 * (double)args->matrix.pairs.count + 100 * tile_products;
    return study->terms.insisted || direct < (50 + 10 * depth) * ((double)args->scene.tracks.count + launches);
}

/* Whether so many bytes fit; an error if they do not and the caller insists. */
static Status check_fit(const Study *study, size_t bytes, bool *fits)
{
    *fits = bytes <= study->terms.bytes && study->direct->args.matrix.pairs.count <= INT32_MAX;
    if (*fits || !study->terms.insisted)
        return STATUS_OK;
    return FAIL(STATUS_RESOURCE_EXHAUSTED,
                "the direct solver needs %s of device memory for this bundle's camera matrix, and has %s; use the "
                "solver \"iterative\", or raise --device-memory",
                size_text(bytes).text, size_text(study->terms.bytes).text);
}

static Status count_pairs(Compute *compute, DirectArgs *args)
{
    TRY(DEVICE_NEW(compute, "pair starts", args->scene.point_count, &args->pair_starts));
    TRY(DEVICE_NEW(compute, "pair count", 1, &args->pair_count));
    compute_fill(compute, args->pair_count, 0, sizeof *args->pair_count);
    LAUNCH(compute, bundle_count_pairs, divide_up(args->scene.point_count, COUNTED_POINTS), args);
    return compute_download(compute, &args->matrix.pairs.count, args->pair_count, sizeof *args->pair_count);
}

static Status find_graph(Study *study)
{
    DirectArgs *args = &study->direct->args;
    TRY(bit_matrix_new(&study->arena, args->scene.camera_count, &study->graph));
    TRY(compute_alloc(study->compute, "camera graph", graph_bytes(&args->scene), &args->graph));
    LAUNCH(study->compute, bundle_find_neighbours, args->scene.camera_count, args);
    TRY(compute_download(study->compute, study->graph.bits, args->graph, graph_bytes(&args->scene)));
    compute_free(study->compute, args->graph);
    return STATUS_OK;
}

/* Judges by the mean number of neighbours alone, as if the matrix were a band, before any time goes into ordering. */
static bool could_be_faster(const Study *study)
{
    const Scene *scene = &study->direct->args.scene;
    double cameras = scene->camera_count, columns = (double)unknown_count(scene, study->terms.free_columns) / TILE_SIDE;
    double neighbours = 1 + (double)bit_count(study->graph.bits, graph_bytes(scene) / sizeof(uint64_t)) / cameras;
    double band = columns * neighbours / cameras / 2;
    return looks_faster(study, columns * band * band / 2, 2 * cameras / neighbours);
}

/* Gives each unknown its row: cameras in the order of the dissection, then the shared lenses. */
static Status place_unknowns(Study *study)
{
    const Scene *scene = &study->direct->args.scene;
    size_t most_rows = most_tile_columns(scene, study->terms.free_columns) * TILE_SIDE;
    TRY(ARENA_NEW(&study->arena, scene->node_count, &study->places));
    TRY(ARENA_NEW(&study->arena, scene->node_count, &study->spans));
    TRY(ARENA_NEW(&study->arena, most_rows, &study->unknowns));
    memset(study->unknowns, -1, most_rows * sizeof *study->unknowns);
    int row = 0;
    for (int position = 0; position < scene->node_count; position++) {
        bool is_camera = position < scene->camera_count;
        int node = is_camera ? study->dissection.order[position] : position;
        if (is_camera && study->dissection.starts_part[position])
            row = (int)divide_up(row, TILE_SIDE) * TILE_SIDE;
        study->spans[node][0] = row / TILE_SIDE;
        for (int column = 0; column < WIDE_COLUMNS; column++) {
            bool is_free = study->terms.free_columns[node] >> column & 1;
            study->places[node].at[column] = is_free ? row : -1;
            if (is_free)
                study->unknowns[row++] = node * WIDE_COLUMNS + column;
        }
        study->spans[node][1] = study->terms.free_columns[node] ? (row - 1) / TILE_SIDE : -1;
    }
    return bit_matrix_new(&study->arena, (int)divide_up(row, TILE_SIDE), &study->pattern);
}

static void mark_tiles(const Study *study, const int32_t *first, const int32_t *second)
{
    for (int a = first[0]; a <= first[1]; a++)
        for (int b = second[0]; b <= second[1]; b++)
            bit_set(bit_row(&study->pattern, min_i(a, b)), max_i(a, b));
}

/* A shared lens is taken to touch everything. */
static void mark_pattern(const Study *study)
{
    const Scene *scene = &study->direct->args.scene;
    for (int camera = 0; camera < scene->camera_count; camera++)
        for (int other = camera; other < scene->camera_count;
             other = bit_next(&study->graph, bit_row(&study->graph, camera), other + 1))
            mark_tiles(study, study->spans[camera], study->spans[other]);
    int32_t last = study->pattern.size - 1;
    if (scene->node_count > scene->camera_count)
        mark_tiles(study, (int32_t[]){0, last}, (int32_t[]){study->spans[scene->camera_count][0], last});
}

static Status decide(Study *study, bool *chosen)
{
    DirectArgs *args = &study->direct->args;
    Cholesky *cholesky = &study->direct->cholesky;
    TRY(count_pairs(study->compute, args));
    size_t pair_bytes = direct_pair_bytes(&args->scene, args->matrix.pairs.count);
    TRY(check_fit(study, pair_bytes, chosen));
    if (!*chosen)
        return STATUS_OK;
    TRY(find_graph(study));
    *chosen = could_be_faster(study);
    if (!*chosen)
        return STATUS_OK;
    TRY(dissect(&study->arena, &study->graph, study->compute->tuning->dissection_leaf, &study->dissection));
    TRY(place_unknowns(study));
    mark_pattern(study);
    cholesky_count(&study->pattern, cholesky);
    *chosen = looks_faster(study, (double)cholesky->product_count, study->dissection.depth);
    return *chosen ? check_fit(study, pair_bytes + matrix_bytes(cholesky->column_count, cholesky->tile_count), chosen)
                   : STATUS_OK;
}

static Status list_pairs(Compute *compute, DirectArgs *args)
{
    Pairs *pairs = &args->matrix.pairs;
    TRY(compute_scan(compute, args->pair_starts, args->pair_starts, args->scene.point_count));
    TRY(DEVICE_NEW(compute, "pair keys", pairs->count, &pairs->keys));
    TRY(DEVICE_NEW(compute, "pair points", pairs->count, &pairs->points));
    LAUNCH(compute, bundle_list_pairs, args->scene.tracks.count, args);
    int64_t cameras = args->scene.camera_count;
    return COMPUTE_SORT(compute, &pairs->keys, &pairs->points, pairs->count, bits_to_hold(cameras * cameras - 1));
}

static Status build(Study *study)
{
    Compute *compute = study->compute;
    DirectArgs *args = &study->direct->args;
    Cholesky *cholesky = &study->direct->cholesky;
    TRY(list_pairs(compute, args));
    TRY(cholesky_open(compute, &study->pattern, cholesky));
    args->matrix.tiles = cholesky->device.tiles;
    args->vector = cholesky->device.vector;
    TRY(compute_upload_new(compute, "rows of the unknowns", study->places, args->scene.node_count * sizeof(NodePlaces),
                           &args->matrix.places));
    return compute_upload_new(compute, "unknowns of the rows", study->unknowns,
                              (size_t)cholesky->column_count * TILE_SIDE * sizeof(int32_t), &args->unknowns);
}

Status direct_open(Compute *compute, const Scene *scene, DirectTerms terms, Direct *direct, bool *chosen)
{
    *direct = (Direct){.args.scene = *scene};
    *chosen = false;
    if (scene->camera_count > DIRECT_MOST_CAMERAS || terms.bytes < direct_pair_bytes(scene, 0))
        return STATUS_OK;
    Study study = {compute, terms, direct};
    int64_t mark = compute_mark(compute);
    Status status = decide(&study, chosen);
    if (status == STATUS_OK && *chosen)
        status = build(&study);
    else
        compute_free_since(compute, mark);
    arena_release(&study.arena);
    return status;
}

Status direct_solve(Direct *direct, Pace *pace)
{
    Compute *compute = pace->compute;
    const DirectArgs *args = &direct->args;
    const Scene *scene = &args->scene;
    int64_t entries = direct->cholesky.tile_count * TILE_AREA;
    compute_stage(compute, "camera matrix");
    for (int64_t first = 0; first < entries; first += CLEARED_ENTRIES) {
        compute_fill(compute, args->matrix.tiles.values + first, 0,
                     min_i64(entries - first, CLEARED_ENTRIES) * sizeof(double));
        TRY(compute_progress(compute, pace->fraction));
    }
    PassArgs pass = {.scene = *scene, .matrix = args->matrix};
    LAUNCH_PASS(compute, bundle_couple, divide_up(args->matrix.pairs.count, pair_group_size(scene->columns)), &pass);
    LAUNCH(compute, bundle_add_blocks, (int64_t)scene->camera_count * scene->columns, args);
    LAUNCH(compute, bundle_float_tiles, entries, args);
    LAUNCH(compute, bundle_set_unknowns, (int64_t)direct->cholesky.column_count * TILE_SIDE, args);
    compute_stage(compute, "cholesky");
    TRY(cholesky_solve(&direct->cholesky, pace));
    LAUNCH(compute, bundle_get_steps, (int64_t)scene->node_count * scene->columns, args);
    return STATUS_OK;
}
