/* What kernel.h means to nvcc. */
#pragma once

#include <cuda_runtime.h>

#define DEVICE static __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define VECTORIZE UNROLL

enum { KERNEL_BLOCK_THREADS = 128 };

static inline unsigned blocks_for(int64_t count, int threads)
{
    return (unsigned)((count + threads - 1) / threads);
}

#define CUDA_LAUNCHER(name, args, count, stream)      \
    extern "C" __attribute__((visibility("default"))) \
    cudaError_t geomd_launch_##name(const name##_args *args, int64_t count, cudaStream_t stream)

#define KERNEL(name, args, index)                                                                                   \
    DEVICE void name##_item(const name##_args *args, int64_t index);                                                \
    static __global__ void __launch_bounds__(KERNEL_BLOCK_THREADS)                                                  \
        name##_kernel(const __grid_constant__ name##_args given, int64_t count)                                     \
    {                                                                                                               \
        int64_t item = blockIdx.x * (int64_t)KERNEL_BLOCK_THREADS + threadIdx.x;                                    \
        if (item < count)                                                                                           \
            name##_item(&given, item);                                                                              \
    }                                                                                                               \
    CUDA_LAUNCHER(name, given, count, stream)                                                                       \
    {                                                                                                               \
        name##_kernel<<<blocks_for(count, KERNEL_BLOCK_THREADS), KERNEL_BLOCK_THREADS, 0, stream>>>(*given, count); \
        return cudaGetLastError();                                                                                  \
    }                                                                                                               \
    DEVICE void name##_item(const name##_args *args, int64_t index)

#define GROUP_KERNEL(name, args, group, threads, Shared, shared) \
    PACKED_GROUP_KERNEL(name, args, group, threads, 0, Shared, shared)

#define PACKED_GROUP_KERNEL(name, args, group, threads, at_once, Shared, shared)      \
    DEVICE void name##_group(const name##_args *args, int64_t group, Shared *shared); \
    static __global__ void __launch_bounds__(threads, at_once)                        \
        name##_kernel(const __grid_constant__ name##_args given)                      \
    {                                                                                 \
        __shared__ __align__(16) Shared memory;                                       \
        name##_group(&given, blockIdx.x, &memory);                                    \
    }                                                                                 \
    CUDA_LAUNCHER(name, given, count, stream)                                         \
    {                                                                                 \
        name##_kernel<<<(unsigned)count, threads, 0, stream>>>(*given);               \
        return cudaGetLastError();                                                    \
    }                                                                                 \
    DEVICE void name##_group(const name##_args *args, int64_t group, Shared *shared)

#define FOR_EACH_THREAD(thread) for (int thread = threadIdx.x, once_ = 1; once_; once_ = 0)
#define GROUP_SYNC() __syncthreads()
#define PER_THREAD(type, name) type name
#define MINE(name, thread) name

#define DEFINE_ATOMIC(name, type, builtin, builtin_type)                   \
    DEVICE type name(type *target, type value)                             \
    {                                                                      \
        return (type)builtin((builtin_type *)target, (builtin_type)value); \
    }

DEFINE_ATOMIC(atomic_add_u32, uint32_t, atomicAdd, unsigned)
DEFINE_ATOMIC(atomic_min_u32, uint32_t, atomicMin, unsigned)
DEFINE_ATOMIC(atomic_max_u32, uint32_t, atomicMax, unsigned)
DEFINE_ATOMIC(atomic_add_u64, uint64_t, atomicAdd, unsigned long long)
DEFINE_ATOMIC(atomic_min_u64, uint64_t, atomicMin, unsigned long long)
DEFINE_ATOMIC(atomic_max_u64, uint64_t, atomicMax, unsigned long long)

DEVICE uint32_t atomic_swap_if_u32(uint32_t *target, uint32_t expected, uint32_t value)
{
    return atomicCAS(target, expected, value);
}

DEVICE int leading_zeros_u64(uint64_t bits)
{
    return __clzll((long long)bits);
}

DEVICE int count_ones_u32(uint32_t bits)
{
    return __popc(bits);
}
