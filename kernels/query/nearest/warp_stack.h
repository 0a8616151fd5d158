/* A stack that the lanes of a CUDA warp share. Every lane must make each call. */
#pragma once

#include "kernels/math/warp.h"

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
