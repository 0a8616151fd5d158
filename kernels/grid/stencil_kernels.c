#include "kernels/grid/stencil.h"

#include "kernels/grid/planes.h"

#ifdef __CUDACC__
#define STENCIL_UNROLL UNROLL
#else
#define STENCIL_UNROLL /* the CPU runs these kernels only in tests */
#endif

enum { DENSE_MOST_ROWS = 2, DENSE_QUADS = DENSE_TILE_WIDTH / 4, SEPARABLE_QUADS = SEPARABLE_TILE / 4 };

/* A thread has DENSE_ROWS rows of four cells. `sums[0]` is the output that the latest plane completed. */
typedef struct {
    PlaneOffsets offsets;
    Quad sums[DENSE_MOST_WIDTH][DENSE_MOST_ROWS];
    int64_t output;
    Tally tally;
} DenseThread;

DEVICE void dense_add_plane(const StencilArgs *args, const Walk *walk, int plane, int left, int top, int width,
                            int depth, DenseThread *mine)
{
    const int rows = DENSE_ROWS(width / 2);
    const Quad zeros = {{0, 0, 0, 0}};
    STENCIL_UNROLL
    for (int z = 0; z < depth; z++) {
        STENCIL_UNROLL
        for (int row = 0; row < rows; row++)
            mine->sums[z][row] = z + 1 < depth ? mine->sums[z + 1][row] : zeros;
    }
    STENCIL_UNROLL
    for (int y = 0; y < width + rows - 1; y++) {
        float line[DENSE_MOST_WIDTH + 3] = {0};
        walk_read(walk, plane, left, top + y, width / 2, line);
        STENCIL_UNROLL
        for (int term = 0; term < rows * depth * width; term++) {
            int row = term % rows, z = term / rows % depth, x = term / rows / depth;
            if (y - row < 0 || y - row >= width)
                continue;
            float weight = args->dense[depth - 1 - z][y - row][x], *sums = mine->sums[z][row].at;
            STENCIL_UNROLL
            for (int cell = 0; cell < 4; cell++)
                sums[cell] = fmaf(weight, line[cell + x], sums[cell]);
        }
    }
}

DEVICE void dense_march(const StencilArgs *args, int64_t group, int radius, bool flat, float *ring, Tally *tallies)
{
    const int group_threads = MARCH_THREADS, width = 2 * radius + 1, rows = DENSE_ROWS(radius);
    const Walk walk =
        walk_begin(&args->input, &args->march, group, DENSE_TILE_WIDTH, DENSE_TILE_HEIGHT(radius), radius, flat, ring);
    walk_clear(&walk);
    PER_THREAD(DenseThread, state);
    FOR_EACH_THREAD (thread) {
        memset(&MINE(state, thread), 0, sizeof(DenseThread));
        MINE(state, thread).tally = tally_empty();
        MINE(state, thread).output =
            walk_output(&walk, &args->march, thread % DENSE_QUADS * 4, thread / DENSE_QUADS * rows);
        walk_prime(&walk, &MINE(state, thread).offsets, thread);
    }
    for (int plane = 0; plane < walk.planes; plane++) {
        walk_wait();
        FOR_EACH_THREAD (thread) {
            DenseThread *mine = &MINE(state, thread);
            int x = thread % DENSE_QUADS * 4, y = thread / DENSE_QUADS * rows;
            walk_fetch_ahead(&walk, &mine->offsets, plane, thread);
            dense_add_plane(args, &walk, plane, x, y, width, flat ? 1 : width, mine);
            const int64_t output = mine->output;
            mine->output += block_index(&args->march.block, 0, 0, 1);
            STENCIL_UNROLL
            for (int row = 0; row < rows; row++) {
                if (plane < walk.lead || y + row >= walk.tile.size[1] || x >= walk.tile.size[0])
                    continue;
                quad_store(args->output + output + row * args->march.block.size[0], 1, mine->sums[0][row],
                           walk.tile.size[0] - x);
                quad_tally(&mine->tally, mine->sums[0][row], walk.tile.size[0] - x);
            }
        }
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        tallies[thread] = MINE(state, thread).tally;
    march_finish(&args->march, group, tallies);
}

#define DEFINE_DENSE(radius)                                                                                           \
    typedef union __attribute__((aligned(16))) {                                                                       \
        float ring[RING_FLOATS(DENSE_TILE_WIDTH, DENSE_TILE_HEIGHT(radius), radius)];                                  \
        Tally tallies[MARCH_THREADS];                                                                                  \
    } DenseShared##radius;                                                                                             \
    PACKED_GROUP_KERNEL(dense_##radius, args, group, MARCH_THREADS, DENSE_GROUPS_AT_ONCE(radius), DenseShared##radius, \
                        shared)                                                                                        \
    {                                                                                                                  \
        dense_march(args, group, radius, false, shared->ring, shared->tallies);                                        \
    }                                                                                                                  \
    GROUP_KERNEL(dense_flat_##radius, args, group, MARCH_THREADS, DenseShared##radius, shared)                         \
    {                                                                                                                  \
        dense_march(args, group, radius, true, shared->ring, shared->tallies);                                         \
    }
EACH_DENSE_RADIUS(DEFINE_DENSE)

/* A thread has four cells, one below the other. */
typedef struct {
    PlaneOffsets offsets;
    Quad sums[2 * SEPARABLE_MOST_RADIUS + 1];
    int64_t output;
    Tally tally;
} SeparableThread;

DEVICE Quad filter_line(const float *weights, int width, const float *line)
{
    Quad sums = {{0, 0, 0, 0}};
    STENCIL_UNROLL
    for (int tap = 0; tap < width; tap++) {
        STENCIL_UNROLL
        for (int cell = 0; cell < 4; cell++)
            sums.at[cell] = fmaf(weights[tap], line[cell + tap], sums.at[cell]);
    }
    return sums;
}

DEVICE void filter_along_x(const StencilArgs *args, const Walk *walk, int plane, int width, int thread, float *rows)
{
    for (int quad = thread; quad < walk->rows * SEPARABLE_QUADS; quad += MARCH_THREADS) {
        float line[2 * SEPARABLE_MOST_RADIUS + 4] = {0};
        int x = quad % SEPARABLE_QUADS * 4, y = quad / SEPARABLE_QUADS;
        walk_read(walk, plane, x, y, width / 2, line);
        ((Quad *)rows)[quad] = filter_line(args->lines[0], width, line);
    }
}

DEVICE Quad filter_along_y(const StencilArgs *args, const float *column, int width)
{
    float line[2 * SEPARABLE_MOST_RADIUS + 4] = {0};
    STENCIL_UNROLL
    for (int y = 0; y < width + 3; y++)
        line[y] = column[y * SEPARABLE_TILE];
    return filter_line(args->lines[1], width, line);
}

DEVICE Quad filter_along_z(const StencilArgs *args, Quad latest, int width, Quad *sums)
{
    STENCIL_UNROLL
    for (int z = 0; z < width; z++) {
        STENCIL_UNROLL
        for (int cell = 0; cell < 4; cell++)
            sums[z].at[cell] =
                fmaf(args->lines[2][width - 1 - z], latest.at[cell], z + 1 < width ? sums[z + 1].at[cell] : 0);
    }
    return sums[0];
}

DEVICE void separable_march(const StencilArgs *args, int64_t group, int radius, float *ring, float *rows,
                            Tally *tallies)
{
    const int group_threads = MARCH_THREADS, width = 2 * radius + 1;
    const Walk walk =
        walk_begin(&args->input, &args->march, group, SEPARABLE_TILE, SEPARABLE_TILE, radius, args->flat, ring);
    walk_clear(&walk);
    PER_THREAD(SeparableThread, state);
    FOR_EACH_THREAD (thread) {
        memset(&MINE(state, thread), 0, sizeof(SeparableThread));
        MINE(state, thread).tally = tally_empty();
        MINE(state, thread).output =
            walk_output(&walk, &args->march, thread % SEPARABLE_TILE, thread / SEPARABLE_TILE * 4);
        walk_prime(&walk, &MINE(state, thread).offsets, thread);
    }
    for (int plane = 0; plane < walk.planes; plane++) {
        walk_wait();
        FOR_EACH_THREAD (thread) {
            walk_fetch_ahead(&walk, &MINE(state, thread).offsets, plane, thread);
            filter_along_x(args, &walk, plane, width, thread, rows);
        }
        GROUP_SYNC();
        FOR_EACH_THREAD (thread) {
            SeparableThread *mine = &MINE(state, thread);
            int x = thread % SEPARABLE_TILE, y = thread / SEPARABLE_TILE * 4;
            Quad in_plane = filter_along_y(args, rows + y * SEPARABLE_TILE + x, width);
            Quad in_depth = filter_along_z(args, in_plane, width, mine->sums), done = args->flat ? in_plane : in_depth;
            const int64_t output = mine->output;
            mine->output += block_index(&args->march.block, 0, 0, 1);
            if (plane < walk.lead || x >= walk.tile.size[0] || y >= walk.tile.size[1])
                continue;
            quad_store(args->output + output, args->march.block.size[0], done, walk.tile.size[1] - y);
            quad_tally(&mine->tally, done, walk.tile.size[1] - y);
        }
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        tallies[thread] = MINE(state, thread).tally;
    march_finish(&args->march, group, tallies);
}

#define DEFINE_SEPARABLE(radius)                                                                                       \
    typedef union __attribute__((aligned(16))) {                                                                       \
        struct {                                                                                                       \
            float ring[RING_FLOATS(SEPARABLE_TILE, SEPARABLE_TILE, radius)];                                           \
            float rows[SEPARABLE_TILE * (SEPARABLE_TILE + 2 * (radius))];                                              \
        } planes;                                                                                                      \
        Tally tallies[MARCH_THREADS];                                                                                  \
    } SeparableShared##radius;                                                                                         \
    PACKED_GROUP_KERNEL(separable_##radius, args, group, MARCH_THREADS, (radius) > 6 ? 2 : 3, SeparableShared##radius, \
                        shared)                                                                                        \
    {                                                                                                                  \
        separable_march(args, group, radius, shared->planes.ring, shared_address(shared->planes.rows),                 \
                        shared->tallies);                                                                              \
    }
EACH_SEPARABLE_RADIUS(DEFINE_SEPARABLE)
