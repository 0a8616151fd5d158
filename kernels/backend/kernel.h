/* Kernels, written once. A file named *_kernels.c is compiled twice: by the C compiler for the CPU backend and by
 * nvcc for the CUDA module, where the backend finds each kernel by its name. Such a file, and every header that it
 * includes, must be valid as both C11 and C++20.
 *
 *     KERNEL_DECLARE(scale, ScaleArgs);                          in a header
 *     KERNEL(scale, args, i) { args->values[i] *= args->by; }    in scale_kernels.c
 *     LAUNCH(compute, scale, count, &args);                      on the host (compute.h)
 *
 * Arguments are copied at the launch, and are at most 4000 bytes. Pointers in them are device pointers. */
#pragma once

#include "common/dtype.h"
#include "kernels/backend/tuning.h"

#include <stddef.h>
#include <string.h>

typedef struct Compute Compute;

typedef struct {
    const char *name;
    void (*run)(const void *args, int64_t begin, int64_t end); /* on the CPU */
    int grain;      /* the fewest items worth giving to a thread; 0 calls `run` once, with all of them */
    void *launcher; /* the backend's own */
} Kernel;

#define KERNEL_DECLARE(name, Args) \
    typedef Args name##_args;      \
    extern Kernel kernel_##name

#ifdef __CUDACC__
#include "kernels/backend/kernel_cuda.h"
#else
#include "kernels/backend/kernel_cpu.h"
#endif

/* Both headers define:
 *
 * DEVICE                          marks a function that only kernels call; PORTABLE, one that the host calls too
 * UNROLL                          unrolls the loop that follows
 * VECTORIZE                       the same on a GPU; the CPU runs the loop's independent turns in vector registers
 * KERNEL(name, args, index)       a body that runs once for each index, in any order
 * GROUP_KERNEL(name, args, group, threads, Shared, shared)
 *                                 a body that runs once for each group: a CUDA block, or one CPU thread. Work is done
 *                                 in FOR_EACH_THREAD(thread) { … } phases, with GROUP_SYNC() between those that
 *                                 exchange data through `*shared`. Code outside the phases is run by every CUDA
 *                                 thread, so it must not write memory. PER_THREAD(type, name) declares a variable that
 *                                 lives across phases, and MINE(name, thread) is one thread's copy.
 * PACKED_GROUP_KERNEL(name, args, group, threads, at_once, Shared, shared)
 *                                 the same, in few enough registers for `at_once` groups to share a multiprocessor
 * atomic_add_u32, _add_u64, _min_u32, _max_u32, _min_u64, _max_u64, _swap_if_u32: each returns the old value. Only
 *                                 what does not depend on their order may reach a result.
 *
 * Where the two backends want different code, the CPU side is an ordinary C file, with
 * CPU_KERNEL(name, args, begin, end, grain) { … }, and the other is a .cu file, with
 * CUDA_LAUNCHER(name, args, count, stream) { …; return cudaGetLastError(); }. */

PORTABLE uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

PORTABLE float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* An unsigned number that orders as the float does, for sorting and for atomic extremes. */
PORTABLE uint32_t float_to_ordered(float value)
{
    uint32_t bits = float_bits(value);
    return bits >> 31 ? ~bits : bits | 0x80000000u;
}

PORTABLE float float_from_ordered(uint32_t ordered)
{
    return float_from_bits(ordered >> 31 ? ordered & 0x7fffffffu : ~ordered);
}
