/* The output of a grid kernel is cut into tiles, one for each group. On a GPU a tile is thin along x and y and deep
 * along z, and its group sweeps through it plane by plane (Micikevicius 2009).
 *
 * The GPU's kernels also sum up the moments for the result's summary, since a second pass would cost half as much as
 * the kernel. Each thread keeps a tally, each group merges its tallies into a partial, and one more group merges the
 * partials. The order is fixed, so the sums are the same in every run. The CPU's kernels work along rows in vector
 * registers, and leave the moments to a second pass. */
#pragma once

#include "common/arena.h"
#include "kernels/grid/volume.h"
#include "kernels/sites/moments.h"

/* So many groups fill a GPU many times over, and their partial moments are still quick to merge. */
enum { TILE_THREADS = 256, TILE_GROUPS = 8192 };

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

/* Four floats that move in one instruction. */
typedef struct __attribute__((aligned(16), may_alias)) {
    float at[4];
} Quad;

/* The host's entry for a kernel that only a GPU runs. Such kernels are in the files *_gpu.cu. */
#define GPU_ONLY_KERNEL(name) Kernel kernel_##name = {#name};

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
    int32_t groups;      /* z is cut until there are about so many; at most TILE_GROUPS */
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
