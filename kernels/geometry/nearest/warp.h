/* What the lanes of a CUDA warp do together. Every lane must make each call. */
#pragma once

#include "kernels/geometry/nearest/project_kernels.h"

#define ALL_LANES 0xffffffffu

DEVICE uint32_t this_lane(void)
{
    return threadIdx.x % LANES;
}

/* How many of these lanes come before this one. */
DEVICE uint32_t lanes_before(uint32_t lanes)
{
    uint32_t before;
    asm("mov.u32 %0, %%lanemask_lt;" : "=r"(before));
    return __popc(lanes & before);
}

DEVICE uint32_t warp_min_u32(uint32_t value)
{
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(ALL_LANES, value);
#else
    for (int apart = 1; apart < LANES; apart *= 2)
        value = min(value, __shfl_xor_sync(ALL_LANES, value, apart));
    return value;
#endif
}

/* These two are for floats that are not negative, which order as their bits do. */
DEVICE float warp_min(float value)
{
    return float_from_bits(warp_min_u32(float_bits(value)));
}

DEVICE float warp_max(float value)
{
    return float_from_bits(~warp_min_u32(~float_bits(value)));
}

/* Only the low bits of `lane` count. */
DEVICE Vec3 vec3_of_lane(Vec3 v, uint32_t lane)
{
    return vec3(__shfl_sync(ALL_LANES, v.x, lane), __shfl_sync(ALL_LANES, v.y, lane),
                __shfl_sync(ALL_LANES, v.z, lane));
}

/* In shared memory, above LANES spare words. */
typedef struct {
    uint32_t *words;
    int count;
} WarpStack;

DEVICE void stack_push(WarpStack *stack, bool wanted, uint32_t word)
{
    uint32_t pushing = __ballot_sync(ALL_LANES, wanted), *place = stack->words + (stack->count + lanes_before(pushing));
    if (wanted)
        *place = word;
    stack->count += __popc(pushing);
}

/* Takes off `count` words, and reads the one at `index` among them. False if that is a spare one. */
DEVICE bool stack_pop(WarpStack *stack, int count, int index, uint32_t *word)
{
    int place = stack->count + index - count;
    *word = stack->words[place];
    stack->count = max(stack->count - count, 0);
    return place >= 0;
}
