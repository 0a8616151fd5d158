/* What all 32 lanes of a warp work out together. Every lane must make each call. */
#pragma once

#include "kernels/math/vec3.h"

#define LANE_BITS 5
#define LANES (1 << LANE_BITS)

#ifdef __CUDACC__

#define ALL_LANES 0xffffffffu

DEVICE int own_lane(void)
{
    return (int)(threadIdx.x % LANES);
}

#if __CUDA_ARCH__ >= 800
#define DEFINE_ACROSS_LANES(name, instruction, combined) \
    DEVICE uint32_t name(uint32_t own)                   \
    {                                                    \
        return instruction(ALL_LANES, own);              \
    }
#else
#define DEFINE_ACROSS_LANES(name, instruction, combined)             \
    DEVICE uint32_t name(uint32_t own)                               \
    {                                                                \
        for (int apart = LANES / 2; apart > 0; apart /= 2) {         \
            uint32_t other = __shfl_xor_sync(ALL_LANES, own, apart); \
            own = combined;                                          \
        }                                                            \
        return own;                                                  \
    }
#endif

DEFINE_ACROSS_LANES(lanes_min, __reduce_min_sync, min(own, other))
DEFINE_ACROSS_LANES(lanes_max, __reduce_max_sync, max(own, other))
DEFINE_ACROSS_LANES(lanes_or, __reduce_or_sync, own | other)

/* Within its block. Found this way, the compiler knows that it is the same in every lane. */
DEVICE int own_warp(void)
{
    return (int)lanes_max(threadIdx.x / LANES);
}

/* As by float_to_ordered and back, in half the instructions. */
DEVICE float lanes_min_f(float own)
{
    const uint32_t sign = 0x80000000u, bits = float_bits(own);
    const uint32_t least = lanes_min(bits ^ ((uint32_t)((int32_t)bits >> 31) | sign));
    return float_from_bits(least ^ (~(uint32_t)((int32_t)least >> 31) | sign));
}

/* These two are for floats that are not negative, which order as their bits do. */
DEVICE float lanes_min_length(float own)
{
    return float_from_bits(lanes_min(float_bits(own)));
}

DEVICE float lanes_max_length(float own)
{
    return float_from_bits(lanes_max(float_bits(own)));
}

/* Only the low bits of `lane` count. */
DEVICE Vec3 vec3_of_lane(Vec3 v, uint32_t lane)
{
    return vec3(__shfl_sync(ALL_LANES, v.x, lane), __shfl_sync(ALL_LANES, v.y, lane),
                __shfl_sync(ALL_LANES, v.z, lane));
}

/* Of this lane's value and those of the lanes before it. */
DEVICE int lanes_running_sum(int own)
{
    UNROLL
    for (int apart = 1; apart < LANES; apart *= 2)
        asm volatile("{ .reg .s32 other; .reg .pred exists;"
                     "  shfl.sync.up.b32 other|exists, %0, %1, 0, -1; @exists add.s32 %0, %0, other; }"
                     : "+r"(own)
                     : "r"(apart));
    return own;
}

/* Bit i of lane j becomes bit j of lane i. */
DEVICE uint32_t lanes_transpose(uint32_t own)
{
    UNROLL
    for (int apart = LANES / 2; apart > 0; apart /= 2) {
        const uint32_t low_bits = ALL_LANES / ((1u << apart) + 1), other = __shfl_xor_sync(ALL_LANES, own, apart);
        const bool is_upper = own_lane() & apart;
        const uint32_t kept = is_upper ? ~low_bits : low_bits;
        own = (own & kept) | (__funnelshift_l(other, other, is_upper ? LANES - apart : apart) & ~kept);
    }
    return own;
}

/* How many lanes of a ballot come before this one. */
DEVICE int lanes_before(uint32_t ballot)
{
    uint32_t before;
    asm("mov.u32 %0, %%lanemask_lt;" : "=r"(before));
    return __popc(ballot & before);
}

#endif
