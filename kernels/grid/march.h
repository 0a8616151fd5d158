/* What the kernels share that give each group a tile of x and y, and march it along z. They gather the summary's
 * figures as they write, since a second pass would cost half as much as the kernel. */
#pragma once

#include "kernels/grid/volume.h"
#include "kernels/sites/moments.h"

enum { MARCH_THREADS = 256 };

typedef struct {
    Block block; /* the output */
    int32_t tile[3], tiles[3];
    Moments *partials; /* one for each group, or NULL */
} March;

PORTABLE int64_t march_groups(const March *march)
{
    return (int64_t)march->tiles[0] * march->tiles[1] * march->tiles[2];
}

/* A group's cells, counted from the first of the block. */
PORTABLE Block march_tile(const March *march, int64_t group)
{
    Block tile;
    uint32_t rest = (uint32_t)group;
    for (int axis = 0; axis < 3; axis++) {
        tile.first[axis] = (int32_t)(rest % (uint32_t)march->tiles[axis]) * march->tile[axis];
        tile.size[axis] = min_i(march->tile[axis], march->block.size[axis] - tile.first[axis]);
        rest /= (uint32_t)march->tiles[axis];
    }
    return tile;
}

/* One thread's figures. */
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
DEVICE void march_finish(const March *march, int64_t group, Tally tallies[MARCH_THREADS])
{
    const int group_threads = MARCH_THREADS;
    if (!march->partials)
        return;
    for (int half = MARCH_THREADS / 2; half > 0; half /= 2) {
        GROUP_SYNC();
        FOR_EACH_THREAD (thread) {
            if (thread >= half)
                continue;
            Tally a = tallies[thread], b = tallies[thread + half];
            Tally both = {a.sum + b.sum,         a.squares + b.squares, min_f(a.least, b.least),
                          max_f(a.most, b.most), a.count + b.count,     a.missing + b.missing};
            tallies[thread] = both;
            if (half == 1) {
                Moments figures = {both.count, both.missing, both.least, both.most, both.sum, both.squares};
                march->partials[group] = figures;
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

/* Four values are first added up as floats, unless their squares show a NaN, or a size that floats cannot square. */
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
