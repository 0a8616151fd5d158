/* A GPU's prefetches and asynchronous copies into shared memory. The CPU copies at once, and ignores the hints. */
#pragma once

#include "kernels/grid/tiling.h"

/* OPAQUE keeps nvcc from working a pointer out again for each offset that is added to it. WARP_SYNC is GROUP_SYNC for
 * data that stays within 32 neighbouring threads. */
#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>
#define OPAQUE(pointer) asm("" : "+l"(pointer))
#define NO_UNROLL _Pragma("unroll 1")
#define UNROLL_TWICE _Pragma("unroll 2")
#define WARP_SYNC() __syncwarp()
#else
#define OPAQUE(pointer) ((void)0)
#define NO_UNROLL
#define UNROLL_TWICE
#define WARP_SYNC() ((void)0)
#endif

/* Into the L2 cache. */
DEVICE void prefetch(const float *global)
{
#ifdef __CUDACC__
    asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
#endif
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

DEVICE void copy_async(float *shared, const float *global)
{
#ifdef __CUDACC__
    __pipeline_memcpy_async(shared, global, sizeof *shared);
#else
    *shared = *global;
#endif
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

/* Ends a thread's batch of copy_async. Batches arrive in order, and a wait leaves so many of the latest in flight. */
#ifdef __CUDACC__
#define END_COPIES() __pipeline_commit()
#define AWAIT_COPIES(in_flight) __pipeline_wait_prior(in_flight)
#else
#define END_COPIES() ((void)0)
#define AWAIT_COPIES(in_flight) ((void)0)
#endif
