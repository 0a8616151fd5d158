/* What the GPU's tile kernels share: copies into shared memory, stores of four cells, and the merging of tallies. */
#pragma once

#include "kernels/grid/tiling.h"

#include <cuda_pipeline_primitives.h>

/* Keeps nvcc from working a pointer out again for each offset that is added to it. */
#define OPAQUE(pointer) asm("" : "+l"(pointer))
#define NO_UNROLL _Pragma("unroll 1")

/* Into the L2 cache. */
DEVICE void prefetch(const float *global)
{
    asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

/* For Hopper, nvcc reads a special register again at nearly every use of shared memory's address, which is slow. It
 * cannot do so once the address has been through a shuffle. Every thread must call this. */
DEVICE float *shared_address(float *shared)
{
    return (float *)__cvta_shared_to_generic(__shfl_sync(~0u, (uint32_t)__cvta_generic_to_shared(shared), 0));
}

/* Starts a copy, which has arrived after __pipeline_commit and __pipeline_wait_prior. */
DEVICE void copy_async(float *shared, const float *global)
{
    __pipeline_memcpy_async(shared, global, sizeof *shared);
}

/* `cached` takes it through the L1 cache, which pays where a group's neighbouring copies share lines. */
DEVICE void copy_quad_async(float *shared, const float *global, bool cached)
{
#if defined __CUDA_ARCH__ && __CUDA_ARCH__ >= 800
    if (cached)
        asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"((uint32_t)__cvta_generic_to_shared(shared)),
                     "l"(global));
    else
        __pipeline_memcpy_async(shared, global, sizeof(Quad));
#else
    *(Quad *)shared = *(const Quad *)global;
#endif
}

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

/* Merges the threads' tallies into the group's partial. Every thread must call this. `tallies` is shared memory, and
 * may overlay what the group has used until now. */
DEVICE void merge_tallies(const Tiling *tiling, int64_t group, Tally mine, Tally tallies[TILE_THREADS])
{
    const int thread = threadIdx.x;
    GROUP_SYNC();
    tallies[thread] = mine;
    if (!tiling->partials)
        return;
    for (int half = TILE_THREADS / 2; half > 0; half /= 2) {
        GROUP_SYNC();
        if (thread >= half)
            continue;
        Tally a = tallies[thread], b = tallies[thread + half];
        Tally both = {a.sum + b.sum,         a.squares + b.squares, min_f(a.least, b.least),
                      max_f(a.most, b.most), a.count + b.count,     a.missing + b.missing};
        tallies[thread] = both;
        if (half == 1)
            tiling->partials[group] = {both.count, both.missing, both.least, both.most, both.sum, both.squares};
    }
}
