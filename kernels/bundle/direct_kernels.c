/* The direct solver writes out the matrix S of schur.h, and factors it by sparse Cholesky.
 *
 * Once, direct_open does the symbolic analysis. It finds the camera graph, in which two cameras are joined if they see
 * a common point, and orders it by nested dissection. That gives each free unknown a row, and shows which tiles the
 * factor will have, and so whether it fits and beats PCG. It then lists every pair of observations of one point.
 *
 *     A  .  .  .      Cameras A and B share no points, so they are factored side by side.
 *     .  B  .  .
 *     x  x  C  .      C, the separator between them, comes after both.
 *     x  x  x  L      Shared lenses, mounts and the shift come last, as a dense border.
 *
 * For each step, direct_solve sums the pairs' terms and the diagonal blocks into the tiles, adds the damping, and
 * solves. With D the bundle's `scales`, the system that it factors is (D S D) (D⁻¹ x) = -D g. */
#include "kernels/bundle/direct.h"
#include "kernels/bundle/schur.h"

enum { COUNTED_POINTS = 16 };

typedef struct {
    DeviceBundle bundle;
    uint32_t *pair_starts; /* for each point */
    uint64_t *pair_count;
    uint64_t *graph; /* a row of bits for each camera: those that share a point with it */
    ReducedMatrix matrix;
    const int32_t *unknowns; /* of each row of the matrix: block × WIDE_COLUMNS + column, or -1 */
    double *vector;
} DirectArgs;

/* Once: */
KERNEL_DECLARE(bundle_count_pairs, DirectArgs);  /* each COUNTED_POINTS points */
KERNEL_DECLARE(bundle_camera_graph, DirectArgs); /* each camera */
KERNEL_DECLARE(bundle_list_pairs, DirectArgs);   /* each observation */

/* For each step: */
KERNEL_DECLARE(bundle_add_blocks, DirectArgs);       /* each column of each camera */
KERNEL_DECLARE(bundle_from_fixed_point, DirectArgs); /* each entry of the matrix: from fixed point */
KERNEL_DECLARE(bundle_finish_rows, DirectArgs);      /* each row: its damping */
KERNEL_DECLARE(bundle_set_right_side, DirectArgs);   /* each row */
KERNEL_DECLARE(bundle_get_steps, DirectArgs);        /* each column of each block */
KERNEL_DECLARE(bundle_share_steps, DirectArgs);      /* each column of each camera */

enum { NEIGHBOUR_THREADS = 512 };

/* A fixed point couples no cameras. */
DEVICE uint32_t coupled_count(const DeviceBundle *bundle, int64_t point)
{
    return point_is_free(bundle, point) ? bundle->tracks.point_starts[point + 1] - bundle->tracks.point_starts[point]
                                        : 0;
}

DEVICE uint64_t pairs_among(uint64_t count)
{
    return count * (count - 1) / 2;
}

KERNEL(bundle_count_pairs, args, index)
{
    uint64_t sum = 0;
    int64_t end = min_i64((index + 1) * COUNTED_POINTS, args->bundle.point_count);
    for (int64_t point = index * COUNTED_POINTS; point < end; point++) {
        uint64_t pairs = pairs_among(coupled_count(&args->bundle, point));
        args->pair_starts[point] = (uint32_t)pairs;
        sum += pairs;
    }
    atomic_add_u64(args->pair_count, sum);
}

typedef struct {
    uint8_t seen[DIRECT_MOST_CAMERAS];
} NeighbourShared;

GROUP_KERNEL(bundle_camera_graph, args, camera, NEIGHBOUR_THREADS, NeighbourShared, shared)
{
    const Tracks *tracks = &args->bundle.tracks;
    int words = (int)divide_up(args->bundle.camera_count, 64);
    FOR_EACH_THREAD (thread)
        for (int other = thread; other < words * 64; other += NEIGHBOUR_THREADS)
            shared->seen[other] = 0;
    GROUP_SYNC();
    uint32_t begin = tracks->camera_starts[camera], end = tracks->camera_starts[camera + 1];
    FOR_EACH_THREAD (thread)
        for (uint32_t entry = begin + thread; entry < end; entry += NEIGHBOUR_THREADS) {
            uint32_t point = tracks->points[entry];
            const uint32_t *cameras = tracks->cameras + tracks->point_starts[point];
            for (uint32_t i = 0, count = coupled_count(&args->bundle, point); i < count; i++)
                shared->seen[cameras[i]] = 1;
        }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        for (int word = thread; word < words; word += NEIGHBOUR_THREADS) {
            uint64_t bits = 0;
            for (int bit = 0; bit < 64; bit++)
                bits |= (uint64_t)shared->seen[word * 64 + bit] << bit;
            args->graph[camera * words + word] = bits;
        }
}

/* Pairs an observation with those before it in its track. The higher camera of each pair comes first. */
KERNEL(bundle_list_pairs, args, entry)
{
    const Tracks *tracks = &args->bundle.tracks;
    uint32_t point = tracks->points[entry], start = tracks->point_starts[point],
             own = tracks->observations[entry] - start;
    if (!point_is_free(&args->bundle, point))
        return;
    const uint32_t *cameras = tracks->cameras + start;
    uint64_t pair = args->pair_starts[point] + pairs_among(own);
    for (uint32_t other = 0; other < own; other++, pair++) {
        uint64_t first = cameras[own] >= cameras[other] ? own : other, second = own + other - first;
        args->matrix.pairs.keys[pair] =
            first << 48 | second << 32 | (cameras[first] * (uint32_t)args->bundle.camera_count + cameras[second]);
        args->matrix.pairs.points[pair] = point;
    }
}

KERNEL(bundle_add_blocks, args, index)
{
    const DeviceBundle *bundle = &args->bundle;
    uint32_t camera = (uint32_t)(index / bundle->columns);
    int row = (int)(index % bundle->columns);
    matrix_add_row(&args->matrix, bundle, camera, row, camera, block_row(bundle, camera, row), bundle->columns, 0.5);
    if (bundle->shift_block < 0 || first_prior(bundle, camera) < 0 || row < COLUMN_CENTRE || row >= COLUMN_LENS)
        return;
    int axis = row - COLUMN_CENTRE;
    double weight = dvec3_at(prior_sums(bundle, camera).weights, axis), with_pose[COLUMN_LENS];
    for (int column = 0; column < COLUMN_LENS; column++)
        with_pose[column] = dvec3_at(antenna_column(bundle, camera, column), axis);
    MatrixLine shift = matrix_line(&args->matrix, bundle, bundle->shift_block, row);
    TileCursor cursor = {-1, -1, NULL};
    matrix_add_pose(&args->matrix, bundle, shift, camera, pose_step_of(with_pose), weight);
    matrix_add(&args->matrix, &cursor, shift, shift, weight / 2);
}

KERNEL(bundle_from_fixed_point, args, index)
{
    int64_t fixed;
    memcpy(&fixed, &args->matrix.tiles.values[index], sizeof fixed);
    args->matrix.tiles.values[index] = (double)fixed / FIXED_ONE;
}

/* Adds the damping. A row that is padding, or whose unknown nothing depends on, becomes a
 * row of the identity. */
KERNEL(bundle_finish_rows, args, row)
{
    const DeviceBundle *bundle = &args->bundle;
    int32_t unknown = args->unknowns[row];
    int block = unknown / WIDE_COLUMNS, column = unknown % WIDE_COLUMNS;
    double scale = unknown < 0 ? 0 : bundle->scales[block].at[column];
    TileCursor cursor = {-1, -1, NULL};
    *tiles_entry(&args->matrix.tiles, &cursor, (int)row, (int)row) +=
        scale > 0 ? bundle->added_diagonal[block].at[column] * scale * scale : 1;
}

KERNEL(bundle_set_right_side, args, row)
{
    int32_t unknown = args->unknowns[row];
    int block = unknown / WIDE_COLUMNS, column = unknown % WIDE_COLUMNS;
    args->vector[row] =
        unknown < 0 ? 0 : -args->bundle.gradients[block].at[column] * args->bundle.scales[block].at[column];
}

KERNEL(bundle_get_steps, args, index)
{
    const DeviceBundle *bundle = &args->bundle;
    int64_t block = index / bundle->columns;
    int column = (int)(index % bundle->columns);
    MatrixLine line = matrix_line(&args->matrix, bundle, column_owner(bundle, block, column), column);
    bundle->steps[block].at[column] = line.row < 0 ? 0 : args->vector[line.row] * line.scale;
}

KERNEL(bundle_share_steps, args, index)
{
    const DeviceBundle *bundle = &args->bundle;
    int64_t camera = index / bundle->columns;
    int column = (int)(index % bundle->columns);
    bundle->steps[camera].at[column] = camera_column(bundle, bundle->steps, camera, column);
}

#ifndef __CUDACC__ /* The rest runs on the host. */

struct Direct {
    DirectArgs args;
    Cholesky cholesky;
};

/* The matrix is cleared in pieces of this size, because a fill cannot be cancelled. */
enum { CLEARED_ENTRIES = 1 << 23 };

/* The symbolic analysis, on the host. */
typedef struct {
    Compute *compute;
    const Problem *problem;
    size_t bytes;
    DirectUse use;
    Direct *direct;
    Arena arena;
    BitMatrix graph, pattern; /* of the cameras; of the tiles */
    Dissection dissection;
    MatrixRows *rows;
    int32_t *unknowns;
    int32_t (*spans)[2]; /* the first and last tile of each block; none if it has no unknowns */
} Analysis;

static int64_t unknown_count(const DeviceBundle *bundle, const uint32_t *free_columns)
{
    int64_t count = 0;
    for (int block = 0; block < bundle->block_count; block++)
        count += count_ones_u32(free_columns[block]);
    return count;
}

/* Each part of the dissection begins a new tile. */
static int64_t most_tile_columns(const DeviceBundle *bundle, const uint32_t *free_columns)
{
    return divide_up(unknown_count(bundle, free_columns), TILE_SIDE) + bundle->camera_count / DISSECTION_LEAST_PART;
}

static size_t graph_bytes(const DeviceBundle *bundle)
{
    return bundle->camera_count * divide_up(bundle->camera_count, 64) * sizeof(uint64_t);
}

size_t direct_pair_bytes(const DeviceBundle *bundle, int64_t pair_count)
{
    size_t lists =
        pair_count * (sizeof(uint64_t) + sizeof(uint32_t)) + compute_sort_bytes(sizeof(uint64_t), pair_count);
    return max_size(lists, graph_bytes(bundle)) + bundle->point_count * sizeof(uint32_t) +
           compute_scan_bytes(bundle->point_count) + bundle->block_count * sizeof(MatrixRows) + sizeof(uint64_t);
}

static size_t matrix_bytes(int64_t columns, int64_t tiles)
{
    return cholesky_bytes(columns, tiles) + columns * TILE_SIDE * sizeof(int32_t);
}

size_t direct_dense_bytes(const DeviceBundle *bundle, const uint32_t *free_columns)
{
    int64_t columns = most_tile_columns(bundle, free_columns);
    return matrix_bytes(columns, columns * (columns + 1) / 2);
}

/* Compares the work of one step with PCG's, in units of one observation in one PCG iteration. PCG needs more iterations
 * the greater the `depth` of the camera graph, that is, the longer the chain of cameras. */
static bool looks_faster(const Analysis *analysis, double tile_products, double depth)
{
    const DirectArgs *args = &analysis->direct->args;
    double launches = analysis->compute->tuning->launch_cost;
    double direct = 2.5 * (double)args->matrix.pairs.count + 100 * tile_products;
    return analysis->use != DIRECT_IF_FASTER ||
           direct < (50 + 10 * depth) * ((double)args->bundle.tracks.count + launches);
}

/* Whether so many bytes fit; an error if they do not and the direct solver is required. */
static Status check_fit(const Analysis *analysis, size_t bytes, bool *fits)
{
    *fits = bytes <= analysis->bytes && analysis->direct->args.matrix.pairs.count <= INT32_MAX;
    if (*fits || analysis->use == DIRECT_IF_FASTER)
        return STATUS_OK;
    if (analysis->use == DIRECT_TO_INVERT)
        return FAIL(STATUS_RESOURCE_EXHAUSTED,
                    "the covariances need %s of device memory for this bundle's camera matrix, and have %s; leave them "
                    "out of `outputs`, or raise --device-memory",
                    size_text(bytes).text, size_text(analysis->bytes).text);
    return FAIL(STATUS_RESOURCE_EXHAUSTED,
                "the direct solver needs %s of device memory for this bundle's camera matrix, and has %s; use the "
                "solver \"iterative\", or raise --device-memory",
                size_text(bytes).text, size_text(analysis->bytes).text);
}

static Status count_pairs(Compute *compute, DirectArgs *args)
{
    TRY(DEVICE_NEW(compute, "pair starts", args->bundle.point_count, &args->pair_starts));
    TRY(DEVICE_NEW(compute, "pair count", 1, &args->pair_count));
    compute_fill(compute, args->pair_count, 0, sizeof *args->pair_count);
    LAUNCH(compute, bundle_count_pairs, divide_up(args->bundle.point_count, COUNTED_POINTS), args);
    return compute_download(compute, &args->matrix.pairs.count, args->pair_count, sizeof *args->pair_count);
}

static Status find_graph(Analysis *analysis)
{
    DirectArgs *args = &analysis->direct->args;
    TRY(bit_matrix_new(&analysis->arena, args->bundle.camera_count, &analysis->graph));
    TRY(compute_alloc(analysis->compute, "camera graph", graph_bytes(&args->bundle), &args->graph));
    LAUNCH(analysis->compute, bundle_camera_graph, args->bundle.camera_count, args);
    TRY(compute_download(analysis->compute, analysis->graph.bits, args->graph, graph_bytes(&args->bundle)));
    compute_free(analysis->compute, args->graph);
    const Problem *problem = analysis->problem;
    for (int frame = 0; frame < problem->frame_count; frame++) /* its cameras share a pose */
        for (int i = problem->user_starts[frame]; i < problem->user_starts[frame + 1]; i++)
            for (int j = problem->user_starts[frame]; j < problem->user_starts[frame + 1]; j++)
                bit_set(bit_row(&analysis->graph, problem->users[i]), problem->users[j]);
    return STATUS_OK;
}

/* A first estimate, before any time goes into ordering. It takes the matrix for a band, as wide as the mean degree. */
static bool could_be_faster(const Analysis *analysis)
{
    const DeviceBundle *bundle = &analysis->direct->args.bundle;
    double cameras = bundle->camera_count,
           columns = (double)unknown_count(bundle, analysis->problem->free_columns) / TILE_SIDE;
    double neighbours = 1 + (double)bit_count(analysis->graph.bits, graph_bytes(bundle) / sizeof(uint64_t)) / cameras;
    double band = columns * neighbours / cameras / 2;
    return looks_faster(analysis, columns * band * band / 2, 2 * cameras / neighbours);
}

/* Returns the next free row. */
static int assign_block(const Analysis *analysis, int block, int row)
{
    uint32_t free_columns = analysis->problem->free_columns[block];
    analysis->spans[block][0] = row / TILE_SIDE;
    for (int column = 0; column < WIDE_COLUMNS; column++) {
        bool is_free = free_columns >> column & 1;
        analysis->rows[block].at[column] = is_free ? row : -1;
        if (is_free)
            analysis->unknowns[row++] = block * WIDE_COLUMNS + column;
    }
    analysis->spans[block][1] = free_columns ? (row - 1) / TILE_SIDE : -1;
    return row;
}

/* Gives each unknown its row: cameras in the order of the dissection, each frame after the last of its cameras, and
 * then the other shared blocks. */
static Status assign_rows(Analysis *analysis)
{
    const DeviceBundle *bundle = &analysis->direct->args.bundle;
    size_t most_rows = most_tile_columns(bundle, analysis->problem->free_columns) * TILE_SIDE;
    int32_t *placed;
    TRY(ARENA_NEW(&analysis->arena, bundle->block_count, &analysis->rows));
    TRY(ARENA_NEW(&analysis->arena, bundle->block_count, &analysis->spans));
    TRY(ARENA_NEW(&analysis->arena, most_rows, &analysis->unknowns));
    TRY(ARENA_ZEROED(&analysis->arena, analysis->problem->frame_count, &placed));
    memset(analysis->unknowns, -1, most_rows * sizeof *analysis->unknowns);
    const int32_t *starts = analysis->problem->user_starts;
    int row = 0;
    for (int position = 0; position < bundle->camera_count; position++) {
        int camera = analysis->dissection.order[position],
            frame = pose_block(analysis->problem->mounts, camera) - bundle->camera_count;
        if (analysis->dissection.starts_part[position])
            row = (int)divide_up(row, TILE_SIDE) * TILE_SIDE;
        row = assign_block(analysis, camera, row);
        if (frame >= 0 && ++placed[frame] == starts[frame + 1] - starts[frame])
            row = assign_block(analysis, bundle->camera_count + frame, row);
    }
    for (int block = bundle->first_mount_block; block < bundle->block_count; block++)
        row = assign_block(analysis, block, row);
    return bit_matrix_new(&analysis->arena, (int)divide_up(row, TILE_SIDE), &analysis->pattern);
}

static void mark_tiles(const Analysis *analysis, const int32_t *first, const int32_t *second)
{
    for (int a = first[0]; a <= first[1]; a++)
        for (int b = second[0]; b <= second[1]; b++)
            bit_set(bit_row(&analysis->pattern, min_i(a, b)), max_i(a, b));
}

/* The border is taken to touch everything. */
static void mark_pattern(const Analysis *analysis)
{
    const DeviceBundle *bundle = &analysis->direct->args.bundle;
    for (int camera = 0; camera < bundle->camera_count; camera++)
        for (int other = camera; other < bundle->camera_count;
             other = bit_next(&analysis->graph, bit_row(&analysis->graph, camera), other + 1))
            for (int which = 0; which < (bundle->mounts ? 4 : 1); which++)
                mark_tiles(analysis,
                           analysis->spans[which & 1 ? pose_block(analysis->problem->mounts, camera) : camera],
                           analysis->spans[which & 2 ? pose_block(analysis->problem->mounts, other) : other]);
    int32_t last = analysis->pattern.size - 1;
    if (bundle->block_count > bundle->first_mount_block)
        mark_tiles(analysis, (int32_t[]){0, last}, (int32_t[]){analysis->spans[bundle->first_mount_block][0], last});
}

static Status analyse(Analysis *analysis, bool *chosen)
{
    DirectArgs *args = &analysis->direct->args;
    Cholesky *cholesky = &analysis->direct->cholesky;
    TRY(count_pairs(analysis->compute, args));
    size_t pair_bytes = direct_pair_bytes(&args->bundle, args->matrix.pairs.count);
    TRY(check_fit(analysis, pair_bytes, chosen));
    if (!*chosen)
        return STATUS_OK;
    TRY(find_graph(analysis));
    *chosen = could_be_faster(analysis);
    if (!*chosen)
        return STATUS_OK;
    TRY(dissect(&analysis->arena, &analysis->graph, analysis->compute->tuning->dissection_leaf, &analysis->dissection));
    TRY(assign_rows(analysis));
    mark_pattern(analysis);
    TRY(cholesky_analyse(&analysis->arena, &analysis->pattern, cholesky));
    *chosen = looks_faster(analysis, (double)cholesky->product_count, analysis->dissection.depth);
    int64_t tiles = cholesky->tile_count * (analysis->use == DIRECT_TO_INVERT ? 2 : 1);
    return *chosen ? check_fit(analysis, pair_bytes + matrix_bytes(cholesky->column_count, tiles), chosen) : STATUS_OK;
}

static Status list_pairs(Compute *compute, DirectArgs *args)
{
    Pairs *pairs = &args->matrix.pairs;
    TRY(compute_scan(compute, args->pair_starts, args->pair_starts, args->bundle.point_count));
    TRY(DEVICE_NEW(compute, "pair keys", pairs->count, &pairs->keys));
    TRY(DEVICE_NEW(compute, "pair points", pairs->count, &pairs->points));
    LAUNCH(compute, bundle_list_pairs, args->bundle.tracks.count, args);
    int64_t cameras = args->bundle.camera_count;
    return COMPUTE_SORT(compute, &pairs->keys, &pairs->points, pairs->count, bits_to_hold(cameras * cameras - 1));
}

static Status allocate(Analysis *analysis)
{
    Compute *compute = analysis->compute;
    DirectArgs *args = &analysis->direct->args;
    Cholesky *cholesky = &analysis->direct->cholesky;
    TRY(list_pairs(compute, args));
    TRY(cholesky_open(compute, &analysis->pattern, cholesky));
    args->matrix.tiles = cholesky->device.tiles;
    args->vector = cholesky->device.vector;
    TRY(compute_upload_new(compute, "rows of the unknowns", analysis->rows,
                           args->bundle.block_count * sizeof(MatrixRows), &args->matrix.rows));
    return compute_upload_new(compute, "unknowns of the rows", analysis->unknowns,
                              (size_t)cholesky->column_count * TILE_SIDE * sizeof(int32_t), &args->unknowns);
}

Status direct_open(Compute *compute, const DeviceBundle *bundle, const Problem *problem, size_t bytes, DirectUse use,
                   Direct **opened)
{
    *opened = NULL;
    if (bundle->camera_count > DIRECT_MOST_CAMERAS || bytes < direct_pair_bytes(bundle, 0))
        return STATUS_OK;
    Analysis analysis = {compute, problem, bytes, use};
    TRY(ARENA_ZEROED(&compute->arena, 1, &analysis.direct));
    analysis.direct->args.bundle = *bundle;
    bool chosen = false;
    int64_t mark = compute_mark(compute);
    Status status = analyse(&analysis, &chosen);
    if (status == STATUS_OK && chosen)
        status = allocate(&analysis);
    else
        compute_free_since(compute, mark);
    *opened = chosen ? analysis.direct : NULL;
    arena_release(&analysis.arena);
    return status;
}

static void get_steps(Compute *compute, const DirectArgs *args)
{
    const DeviceBundle *bundle = &args->bundle;
    LAUNCH(compute, bundle_get_steps, (int64_t)bundle->block_count * bundle->columns, args);
    LAUNCH(compute, bundle_share_steps, bundle->mounts ? (int64_t)bundle->camera_count * bundle->columns : 0, args);
}

Status direct_solve(Direct *direct, Deadline *deadline)
{
    Compute *compute = deadline->compute;
    const DirectArgs *args = &direct->args;
    const DeviceBundle *bundle = &args->bundle;
    int64_t entries = direct->cholesky.tile_count * TILE_AREA;
    compute_stage(compute, "camera matrix");
    for (int64_t first = 0; first < entries; first += CLEARED_ENTRIES) {
        compute_fill(compute, args->matrix.tiles.values + first, 0,
                     min_i64(entries - first, CLEARED_ENTRIES) * sizeof(double));
        TRY(compute_progress(compute, deadline->progress));
    }
    SchurArgs pass = {.bundle = *bundle, .matrix = args->matrix};
    LAUNCH_PASS(compute, bundle_pair_blocks, divide_up(args->matrix.pairs.count, pair_group_size(bundle->columns)),
                &pass);
    LAUNCH(compute, bundle_add_blocks, (int64_t)bundle->camera_count * bundle->columns, args);
    LAUNCH(compute, bundle_from_fixed_point, entries, args);
    LAUNCH(compute, bundle_finish_rows, (int64_t)direct->cholesky.column_count * TILE_SIDE, args);
    LAUNCH(compute, bundle_set_right_side, (int64_t)direct->cholesky.column_count * TILE_SIDE, args);
    compute_stage(compute, "cholesky");
    TRY(cholesky_solve(&direct->cholesky, deadline));
    get_steps(compute, args);
    return STATUS_OK;
}

void direct_solve_again(Compute *compute, const Direct *direct)
{
    LAUNCH(compute, bundle_set_right_side, (int64_t)direct->cholesky.column_count * TILE_SIDE, &direct->args);
    cholesky_solve_again(compute, &direct->cholesky);
    get_steps(compute, &direct->args);
}

Status direct_invert(Direct *direct, Deadline *deadline, ReducedMatrix *inverse)
{
    *inverse = direct->args.matrix;
    return cholesky_invert(&direct->cholesky, deadline, &inverse->tiles);
}

#endif
