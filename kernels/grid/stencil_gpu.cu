/* The planes pass through a ring buffer in shared memory: one is copied while the one before it is used. Each thread
 * copies the same four columns of a few rows from every plane, so it works out the borders along x and y only once. */
#include "kernels/grid/stencil.h"
#include "kernels/grid/tiling_gpu.h"

enum { PLANE_STAGES = 2, PLANE_MOST_ROWS = 4 };

/* The halo along x is whole quads, so that a tile's quads lie in the ring as they do in memory. */
#define RING_FLOATS(width, height, radius) \
    (PLANE_STAGES * ((width) + 2 * ROUND_TO_QUADS(radius)) * ((height) + 2 * (radius)))

/* The planes of one group's tile, with their halo, as they pass through shared memory. */
typedef struct {
    const Volume *volume;
    Block tile;
    int margin;        /* the halo along x */
    int pitch, rows;   /* of a plane in the ring */
    int32_t corner[3]; /* of the halo, in the volume */
    int planes, lead;  /* how many it reads, and how many of them before its first output */
    float *floats;
} PlaneRing;

/* The cells that one thread copies from every plane. */
typedef struct {
    int32_t rows[PLANE_MOST_ROWS], columns[4]; /* -1 where there is nothing to copy */
    int place, apart; /* in a plane of the ring: its first cell, and the step between its columns */
    bool is_quad;
} PlaneOffsets;

/* A `flat` stencil has no halo along z. */
DEVICE PlaneRing ring_begin(const Volume *volume, const Tiling *tiling, int64_t group, int width, int height,
                            int radius, bool flat, float *floats)
{
    PlaneRing ring;
    ring.volume = volume;
    ring.tile = tile_at(tiling, group);
    ring.margin = ROUND_TO_QUADS(radius);
    ring.pitch = width + 2 * ring.margin;
    ring.rows = height + 2 * radius;
    const int halo[3] = {ring.margin, radius, flat ? 0 : radius};
    for (int axis = 0; axis < 3; axis++)
        ring.corner[axis] = tiling->block.first[axis] + ring.tile.first[axis] - halo[axis];
    ring.lead = 2 * halo[2];
    ring.planes = ring.tile.size[2] + ring.lead;
    ring.floats = shared_address(floats);
    return ring;
}

DEVICE float *ring_plane(const PlaneRing *ring, int plane)
{
    return ring->floats + (unsigned)plane % PLANE_STAGES * (ring->pitch * ring->rows);
}

DEVICE int ring_rows_at_once(const PlaneRing *ring)
{
    return TILE_THREADS / (ring->pitch / 4);
}

DEVICE void ring_fill(const PlaneRing *ring, int plane, int thread)
{
    const float value = ring->volume->border_value;
    const Quad quad = {{value, value, value, value}};
    const int count = ring->rows * ring->pitch / 4;
    UNROLL
    for (int first = 0; first < count; first += TILE_THREADS)
        if (first + thread < count)
            ((Quad *)ring_plane(ring, plane))[first + thread] = quad;
}

DEVICE void ring_copy_rows(const PlaneRing *ring, const PlaneOffsets *offsets, bool as_quads, const float *from,
                           float *to)
{
    const int at_once = ring_rows_at_once(ring);
    UNROLL
    for (int i = 0; i < PLANE_MOST_ROWS; i++) {
        if (i * at_once >= ring->rows || offsets->rows[i] < 0)
            continue;
        if (as_quads)
            copy_quad_async(&to[i * at_once * ring->pitch], &from[(uint32_t)offsets->rows[i]], true);
        else
            copy_async(&to[i * at_once * ring->pitch], &from[(uint32_t)offsets->rows[i]]);
    }
}

DEVICE void ring_copy(const PlaneRing *ring, const PlaneOffsets *offsets, int plane, int thread)
{
    const Volume *volume = ring->volume;
    const int32_t slot = volume_plane_slot(volume, ring->corner[2] + plane);
    if (slot < 0) {
        ring_fill(ring, plane, thread);
        return;
    }
    const float *from = volume_plane(volume, slot);
    float *to = ring_plane(ring, plane) + offsets->place;
    UNROLL
    for (int j = 0; j < 4; j++, to += offsets->apart) {
        const float *column = from + (uint32_t)max_i(offsets->columns[j], 0);
        OPAQUE(column);
        if (j == 0 && offsets->is_quad) {
            ring_copy_rows(ring, offsets, true, column, to);
            return;
        }
        if (offsets->columns[j] >= 0)
            ring_copy_rows(ring, offsets, false, column, to);
    }
}

/* While `plane` is in use, starts to copy a later one into the free stage of the ring. */
DEVICE void ring_fetch_ahead(const PlaneRing *ring, const PlaneOffsets *offsets, int plane, int thread)
{
    if (plane + PLANE_STAGES - 1 < ring->planes)
        ring_copy(ring, offsets, plane + PLANE_STAGES - 1, thread);
    __pipeline_commit();
}

/* The first threads take the tile, in whole lines of memory, and the last ones the halo beside it. Where rows are not
 * aligned, neighbouring threads take neighbouring cells of the tile. */
DEVICE PlaneOffsets ring_offsets(const PlaneRing *ring, int thread)
{
    const Volume *volume = ring->volume;
    const bool is_aligned = volume->held.size[0] % 4 == 0 && quad_is_aligned(volume->data);
    const int halo_quads = ring->margin / 2, tile_quads = ring->pitch / 4 - halo_quads;
    const int at_once = ring_rows_at_once(ring), in_halo = thread - tile_quads * at_once;
    int x = ring->margin + thread % tile_quads * (is_aligned ? 4 : 1), y = thread / tile_quads;
    if (in_halo >= 0) {
        x = 4 * (in_halo % halo_quads) + (in_halo % halo_quads < halo_quads / 2 ? 0 : 4 * tile_quads);
        y = in_halo / halo_quads;
    }
    PlaneOffsets offsets = {{0}, {0}, y * ring->pitch + x, is_aligned || in_halo >= 0 ? 1 : tile_quads, is_aligned};
    UNROLL
    for (int j = 0; j < 4; j++) {
        offsets.columns[j] = volume_slot(volume, 0, ring->corner[0] + x + j * offsets.apart);
        offsets.is_quad &= offsets.columns[j] == (offsets.columns[0] & ~3) + j;
    }
    UNROLL
    for (int i = 0; i < PLANE_MOST_ROWS; i++) {
        bool is_mine = y < at_once && y + i * at_once < ring->rows;
        int32_t row = is_mine ? volume_slot(volume, 1, ring->corner[1] + y + i * at_once) : -1;
        offsets.rows[i] = row < 0 ? -1 : row * volume->held.size[0];
    }
    return offsets;
}

/* Fills the ring with the border's constant, which stays wherever no cell is copied over it. Then starts to copy the
 * first planes. */
DEVICE PlaneOffsets ring_start(const PlaneRing *ring, int thread)
{
    for (int plane = 0; plane < PLANE_STAGES; plane++)
        ring_fill(ring, plane, thread);
    GROUP_SYNC();
    const PlaneOffsets offsets = ring_offsets(ring, thread);
    NO_UNROLL
    for (int plane = 1 - PLANE_STAGES; plane < 0; plane++)
        ring_fetch_ahead(ring, &offsets, plane, thread);
    return offsets;
}

/* Waits until the next plane has arrived, and every thread has left the one before it. */
DEVICE void ring_wait(void)
{
    __pipeline_wait_prior(PLANE_STAGES - 2);
    GROUP_SYNC();
}

/* The index in the output of the tile's cell `x`, `y`, `lead` planes before the first. It moves on with each plane. */
DEVICE int64_t ring_output(const PlaneRing *ring, const Tiling *tiling, int x, int y)
{
    const int32_t *first = ring->tile.first;
    return block_index(&tiling->block, first[0] + x, first[1] + y, first[2] - ring->lead);
}

/* The four cells from `x` on and the halo on either side of them, in row `y` of a plane of the ring. */
DEVICE void ring_read(const PlaneRing *ring, int plane, int x, int y, int radius, float *line)
{
    const int margin = ROUND_TO_QUADS(radius);
    const float *from = ring_plane(ring, plane) + y * ring->pitch + x;
    UNROLL
    for (int i = 0; i <= 2 * margin; i += 4) {
        Quad quad = *(const Quad *)&from[i];
        UNROLL
        for (int j = 0; j < 4; j++) {
            int place = i + j - (margin - radius);
            if (place >= 0 && place < 4 + 2 * radius)
                line[place] = quad.at[j];
        }
    }
}

enum { DENSE_MOST_ROWS = 2, DENSE_QUADS = DENSE_TILE_WIDTH / 4, SEPARABLE_QUADS = SEPARABLE_TILE / 4 };

/* Shifts the sums on by one plane, and adds this plane's share to each. A thread has DENSE_ROWS rows of
 * four cells, and `sums[0]` are the outputs that this plane completes. */
DEVICE void dense_add_plane(const StencilArgs *args, const PlaneRing *ring, int plane, int left, int top, int width,
                            int depth, Quad sums[DENSE_MOST_WIDTH][DENSE_MOST_ROWS])
{
    const int rows = DENSE_ROWS(width / 2);
    const Quad zeros = {{0, 0, 0, 0}};
    UNROLL
    for (int z = 0; z < depth; z++) {
        UNROLL
        for (int row = 0; row < rows; row++)
            sums[z][row] = z + 1 < depth ? sums[z + 1][row] : zeros;
    }
    UNROLL
    for (int y = 0; y < width + rows - 1; y++) {
        float line[DENSE_MOST_WIDTH + 3] = {0};
        ring_read(ring, plane, left, top + y, width / 2, line);
        UNROLL
        for (int term = 0; term < rows * depth * width; term++) {
            int row = term % rows, z = term / rows % depth, x = term / rows / depth;
            if (y - row < 0 || y - row >= width)
                continue;
            float weight = args->dense[depth - 1 - z][y - row][x], *to = sums[z][row].at;
            UNROLL
            for (int cell = 0; cell < 4; cell++)
                to[cell] = fmaf(weight, line[cell + x], to[cell]);
        }
    }
}

DEVICE void dense_tile(const StencilArgs *args, int64_t group, int radius, bool flat, float *floats, Tally *tallies)
{
    const int thread = threadIdx.x, width = 2 * radius + 1, rows = DENSE_ROWS(radius);
    const PlaneRing ring = ring_begin(&args->input, &args->tiling, group, DENSE_TILE_WIDTH, DENSE_TILE_HEIGHT(radius),
                                      radius, flat, floats);
    const int x = thread % DENSE_QUADS * 4, y = thread / DENSE_QUADS * rows;
    const PlaneOffsets offsets = ring_start(&ring, thread);
    Quad sums[DENSE_MOST_WIDTH][DENSE_MOST_ROWS] = {};
    Tally tally = tally_empty();
    int64_t next_output = ring_output(&ring, &args->tiling, x, y);
    for (int plane = 0; plane < ring.planes; plane++) {
        ring_wait();
        ring_fetch_ahead(&ring, &offsets, plane, thread);
        dense_add_plane(args, &ring, plane, x, y, width, flat ? 1 : width, sums);
        const int64_t output = next_output;
        next_output += block_index(&args->tiling.block, 0, 0, 1);
        UNROLL
        for (int row = 0; row < rows; row++) {
            if (plane < ring.lead || y + row >= ring.tile.size[1] || x >= ring.tile.size[0])
                continue;
            quad_store(args->output + output + row * args->tiling.block.size[0], 1, sums[0][row],
                       ring.tile.size[0] - x);
            quad_tally(&tally, sums[0][row], ring.tile.size[0] - x);
        }
    }
    merge_tallies(&args->tiling, group, tally, tallies);
}

#define DEFINE_DENSE(radius)                                                                                          \
    typedef union __attribute__((aligned(16))) {                                                                      \
        float ring[RING_FLOATS(DENSE_TILE_WIDTH, DENSE_TILE_HEIGHT(radius), radius)];                                 \
        Tally tallies[TILE_THREADS];                                                                                  \
    } DenseShared##radius;                                                                                            \
    PACKED_GROUP_KERNEL(dense_##radius, args, group, TILE_THREADS, DENSE_GROUPS_AT_ONCE(radius), DenseShared##radius, \
                        shared)                                                                                       \
    {                                                                                                                 \
        dense_tile(args, group, radius, false, shared->ring, shared->tallies);                                        \
    }                                                                                                                 \
    GROUP_KERNEL(dense_flat_##radius, args, group, TILE_THREADS, DenseShared##radius, shared)                         \
    {                                                                                                                 \
        dense_tile(args, group, radius, true, shared->ring, shared->tallies);                                         \
    }
EACH_DENSE_RADIUS(DEFINE_DENSE)

DEVICE Quad filter_line(const float *weights, int width, const float *line)
{
    Quad sums = {{0, 0, 0, 0}};
    UNROLL
    for (int tap = 0; tap < width; tap++) {
        UNROLL
        for (int cell = 0; cell < 4; cell++)
            sums.at[cell] = fmaf(weights[tap], line[cell + tap], sums.at[cell]);
    }
    return sums;
}

DEVICE void filter_along_x(const StencilArgs *args, const PlaneRing *ring, int plane, int width, int thread,
                           float *rows)
{
    for (int quad = thread; quad < ring->rows * SEPARABLE_QUADS; quad += TILE_THREADS) {
        float line[2 * SEPARABLE_MOST_RADIUS + 4] = {0};
        int x = quad % SEPARABLE_QUADS * 4, y = quad / SEPARABLE_QUADS;
        ring_read(ring, plane, x, y, width / 2, line);
        ((Quad *)rows)[quad] = filter_line(args->lines[0], width, line);
    }
}

DEVICE Quad filter_along_y(const StencilArgs *args, const float *column, int width)
{
    float line[2 * SEPARABLE_MOST_RADIUS + 4] = {0};
    UNROLL
    for (int y = 0; y < width + 3; y++)
        line[y] = column[y * SEPARABLE_TILE];
    return filter_line(args->lines[1], width, line);
}

DEVICE Quad filter_along_z(const StencilArgs *args, Quad latest, int width, Quad *sums)
{
    UNROLL
    for (int z = 0; z < width; z++) {
        UNROLL
        for (int cell = 0; cell < 4; cell++)
            sums[z].at[cell] =
                fmaf(args->lines[2][width - 1 - z], latest.at[cell], z + 1 < width ? sums[z + 1].at[cell] : 0);
    }
    return sums[0];
}

/* Along y and z, a thread has four cells of one column of the plane. */
DEVICE void separable_tile(const StencilArgs *args, int64_t group, int radius, float *floats, float *rows,
                           Tally *tallies)
{
    const int thread = threadIdx.x, width = 2 * radius + 1;
    const PlaneRing ring =
        ring_begin(&args->input, &args->tiling, group, SEPARABLE_TILE, SEPARABLE_TILE, radius, args->flat, floats);
    const int x = thread % SEPARABLE_TILE, y = thread / SEPARABLE_TILE * 4;
    const PlaneOffsets offsets = ring_start(&ring, thread);
    Quad sums[2 * SEPARABLE_MOST_RADIUS + 1] = {};
    Tally tally = tally_empty();
    int64_t next_output = ring_output(&ring, &args->tiling, x, y);
    for (int plane = 0; plane < ring.planes; plane++) {
        ring_wait();
        ring_fetch_ahead(&ring, &offsets, plane, thread);
        filter_along_x(args, &ring, plane, width, thread, rows);
        GROUP_SYNC();
        Quad in_plane = filter_along_y(args, rows + y * SEPARABLE_TILE + x, width);
        Quad in_depth = filter_along_z(args, in_plane, width, sums), done = args->flat ? in_plane : in_depth;
        const int64_t output = next_output;
        next_output += block_index(&args->tiling.block, 0, 0, 1);
        if (plane < ring.lead || x >= ring.tile.size[0] || y >= ring.tile.size[1])
            continue;
        quad_store(args->output + output, args->tiling.block.size[0], done, ring.tile.size[1] - y);
        quad_tally(&tally, done, ring.tile.size[1] - y);
    }
    merge_tallies(&args->tiling, group, tally, tallies);
}

#define DEFINE_SEPARABLE(radius)                                                                                      \
    typedef union __attribute__((aligned(16))) {                                                                      \
        struct {                                                                                                      \
            float ring[RING_FLOATS(SEPARABLE_TILE, SEPARABLE_TILE, radius)];                                          \
            float rows[SEPARABLE_TILE * (SEPARABLE_TILE + 2 * (radius))];                                             \
        } planes;                                                                                                     \
        Tally tallies[TILE_THREADS];                                                                                  \
    } SeparableShared##radius;                                                                                        \
    PACKED_GROUP_KERNEL(separable_##radius, args, group, TILE_THREADS, (radius) > 6 ? 2 : 3, SeparableShared##radius, \
                        shared)                                                                                       \
    {                                                                                                                 \
        separable_tile(args, group, radius, shared->planes.ring, shared_address(shared->planes.rows),                 \
                       shared->tallies);                                                                              \
    }
EACH_SEPARABLE_RADIUS(DEFINE_SEPARABLE)
