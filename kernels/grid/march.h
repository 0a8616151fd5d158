/* What the kernels share that give each group a tile of x and y, and march it along z. They gather the summary's
 * figures as they write, since a second pass would cost half as much as the kernel. */
#pragma once

#include "kernels/grid/volume.h"
#include "kernels/sites/figures.h"

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>
#endif

enum { MARCH_THREADS = 256 };

typedef struct {
    Block block; /* the output */
    int32_t tile[3], tiles[3];
    Figures *partials; /* one for each group, or NULL */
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
                Figures figures = {both.count, both.missing, both.least, both.most, both.sum, both.squares};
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

/* For Hopper, nvcc reads a special register again at nearly every use of shared memory's address, which is slow. It
 * cannot do so once the address has been through a shuffle. Every thread must call this. */
DEVICE float *shared_address(float *shared)
{
#ifdef __CUDACC__
    return (float *)__cvta_shared_to_generic(__shfl_sync(~0u, (uint32_t)__cvta_generic_to_shared(shared), 0));
#else
    return shared;
#endif
}

DEVICE void copy_soon(float *shared, const float *global)
{
#ifdef __CUDACC__
    __pipeline_memcpy_async(shared, global, sizeof *shared);
#else
    *shared = *global;
#endif
}

/* `cached` takes it through the first cache, which pays where a group's neighbouring copies share lines. */
DEVICE void copy_quad_soon(float *shared, const float *global, bool cached)
{
#if defined __CUDA_ARCH__ && __CUDA_ARCH__ >= 800
    if (cached)
        asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"((uint32_t)__cvta_generic_to_shared(shared)), "l"(global));
    else
        __pipeline_memcpy_async(shared, global, sizeof(Quad));
#else
    *(Quad *)shared = *(const Quad *)global;
#endif
}

#ifdef __CUDACC__
#define WARP_SYNC() __syncwarp()
#else
#define WARP_SYNC() ((void)0)
#endif

/* Ends a thread's batch of copy_soon. Batches arrive in order, and a wait leaves so many of the latest in flight. */
#ifdef __CUDACC__
#define END_COPIES() __pipeline_commit()
#define AWAIT_COPIES(in_flight) __pipeline_wait_prior(in_flight)
#else
#define END_COPIES() ((void)0)
#define AWAIT_COPIES(in_flight) ((void)0)
#endif

/* One group adds `count` partials to `total`. */
typedef struct {
    const Figures *partials;
    int64_t count;
    Figures *total;
} MergePartialsArgs;
KERNEL_DECLARE(merge_partials, MergePartialsArgs);
