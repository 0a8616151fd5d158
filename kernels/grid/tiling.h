/* The output of a grid kernel is cut into tiles, one for each group. On a GPU a tile is thin along x and y and deep
 * along z, and its group sweeps through it plane by plane (Micikevicius 2009).
 *
 * The GPU's kernels also sum up the moments for the result's summary, since a second pass would cost half as much as
 * the kernel. Each thread keeps a tally, each group merges its tallies into a partial, and one more group merges the
 * partials. The order is fixed, so the sums are the same in every run. */
#pragma once

#include "common/arena.h"
#include "kernels/grid/volume.h"
#include "kernels/sites/moments.h"

enum { TILE_THREADS = 256 };

typedef struct {
    Block block;               /* the output */
    int32_t tile[3], tiles[3]; /* the size of one, and how many there are */
    Moments *partials;         /* one for each group, or NULL */
} Tiling;

PORTABLE int64_t tile_count(const Tiling *tiling)
{
    return (int64_t)tiling->tiles[0] * tiling->tiles[1] * tiling->tiles[2];
}

/* A group's cells, counted from the first of the block. */
PORTABLE Block tile_at(const Tiling *tiling, int64_t group)
{
    Block tile;
    uint32_t rest = (uint32_t)group;
    for (int axis = 0; axis < 3; axis++) {
        tile.first[axis] = (int32_t)(rest % (uint32_t)tiling->tiles[axis]) * tiling->tile[axis];
        tile.size[axis] = min_i(tiling->tile[axis], tiling->block.size[axis] - tile.first[axis]);
        rest /= (uint32_t)tiling->tiles[axis];
    }
    return tile;
}

/* The moments of one thread's values, in fewer registers. */
typedef struct {
    double sum, squares;
    float least, most;
    uint32_t count, missing;
} Tally;

DEVICE Tally tally_empty(void)
{
    Tally empty = {0, 0, INFINITY, -INFINITY, 0, 0};
    return empty;
}

DEVICE void tally_add(Tally *tally, float value)
{
    if (value != value) {
        tally->missing++;
        return;
    }
    double wide = value;
    tally->count++;
    tally->least = min_f(value, tally->least);
    tally->most = max_f(value, tally->most);
    tally->sum += wide;
    tally->squares = fma(wide, wide, tally->squares);
}

/* Merges the threads' tallies, which they have just put in shared memory, into the group's partial. */
DEVICE void merge_tallies(const Tiling *tiling, int64_t group, Tally tallies[TILE_THREADS])
{
    const int group_threads = TILE_THREADS;
    if (!tiling->partials)
        return;
    for (int half = TILE_THREADS / 2; half > 0; half /= 2) {
        GROUP_SYNC();
        FOR_EACH_THREAD (thread) {
            if (thread >= half)
                continue;
            Tally a = tallies[thread], b = tallies[thread + half];
            Tally both = {a.sum + b.sum,         a.squares + b.squares, min_f(a.least, b.least),
                          max_f(a.most, b.most), a.count + b.count,     a.missing + b.missing};
            tallies[thread] = both;
            if (half == 1) {
                Moments moments = {both.count, both.missing, both.least, both.most, both.sum, both.squares};
                tiling->partials[group] = moments;
            }
        }
    }
}

/* Four floats that move in one instruction. */
typedef struct __attribute__((aligned(16), may_alias)) {
    float at[4];
} Quad;

#define ROUND_TO_QUADS(count) (((count) + 3) / 4 * 4)

DEVICE bool quad_is_aligned(const void *memory)
{
    return (uintptr_t)memory % sizeof(Quad) == 0;
}

/* Stores the first `count` of four values, `stride` apart. */
DEVICE void quad_store(float *to, int64_t stride, Quad quad, int count)
{
    if (count >= 4 && stride == 1 && quad_is_aligned(to)) {
        *(Quad *)to = quad;
        return;
    }
    UNROLL
    for (int i = 0; i < 4; i++)
        if (i < count)
            to[i * stride] = quad.at[i];
}

/* Sums the four as floats, which is faster, unless one is NaN or their squares overflow or underflow. */
DEVICE void quad_tally(Tally *tally, Quad quad, int count)
{
    const float *at = quad.at;
    float squares = fmaf(at[0], at[0], fmaf(at[1], at[1], fmaf(at[2], at[2], at[3] * at[3])));
    if (count >= 4 && squares > 1e-30f && squares < INFINITY) {
        tally->count += 4;
        tally->least = min_f(min_f(min_f(at[0], at[1]), min_f(at[2], at[3])), tally->least);
        tally->most = max_f(max_f(max_f(at[0], at[1]), max_f(at[2], at[3])), tally->most);
        tally->sum += (at[0] + at[1]) + (at[2] + at[3]);
        tally->squares += squares;
        return;
    }
    UNROLL
    for (int i = 0; i < 4; i++)
        if (i < count)
            tally_add(tally, at[i]);
}

/* One group adds `count` partials to `total`. */
typedef struct {
    const Moments *partials;
    int64_t count;
    Moments *total;
} MergePartialsArgs;
KERNEL_DECLARE(merge_partials, MergePartialsArgs);

/* Floats to be computed, on the device. */
typedef struct {
    float *values;
    Moments *moments; /* on the device, or NULL. A kernel that can adds the values to them, and sets `tallied` */
    bool tallied;
} FloatOutput;

typedef struct {
    int32_t width, height;
    int32_t least_depth; /* a group's depth is a multiple of this */
    int32_t groups;      /* z is cut until there are about so many; at most 8192 */
} TileShape;

/* One with tiles of the given size, and no partials. */
Tiling tiling_of(Block block, int32_t width, int32_t height, int32_t depth);

/* Cuts `tiling->block` into tiles, runs `kernel` on them, and adds its partials to the target's moments, if it has any.
 * `tiling` is a member of `args`. */
Status launch_tiles(Compute *compute, Kernel *kernel, const void *args, Tiling *tiling, TileShape shape,
                    FloatOutput *target);

/* The most that launch_tiles allocates, for tiles of at least 32 by 8. */
size_t tiling_bytes(Block block);

/* Gathers the moments of `count` values in a pass of its own, unless the kernel that wrote them did. */
Status output_tally(Compute *compute, FloatOutput *target, int64_t count);
size_t output_tally_bytes(int64_t count);
