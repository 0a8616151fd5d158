/* Visiting each node of a Bvh once: upward, after its children, or downward, before them.
 *
 *     typedef struct { BvhPass pass; … } JoinArgs;           the arguments begin with a BvhPass
 *     BVH_PASS_KERNEL(join, args, node) { … }                in a *_kernels.c
 *     BVH_PASS_UP(compute, &bvh, join, &args);               on the host
 */
#pragma once

#include "kernels/bvh/build.h"

/* The nodes of one tier. A group takes those of one span, a round at a time. */
typedef struct {
    const uint8_t *rounds;
    uint32_t first_node, end_node, span_nodes;
    bool upward;
} BvhPass;

#define BVH_PASS_UP(compute, bvh, name, args) \
    bvh_pass(compute, bvh, true, &kernel_##name, &((name##_args *){args})->pass)
#define BVH_PASS_DOWN(compute, bvh, name, args) \
    bvh_pass(compute, bvh, false, &kernel_##name, &((name##_args *){args})->pass)
void bvh_pass(Compute *compute, const Bvh *bvh, bool upward, Kernel *kernel, BvhPass *args);

enum { BVH_PASS_THREADS = 128 };

#define BVH_PASS_KERNEL(name, args, node)                                                            \
    DEVICE void name##_node(const name##_args *args, uint32_t node);                                 \
    GROUP_KERNEL(name, given, span, BVH_PASS_THREADS, char, unused)                                  \
    {                                                                                                \
        BvhPass pass = given->pass;                                                                  \
        uint32_t first = pass.first_node + (uint32_t)span * pass.span_nodes;                         \
        uint32_t end = (uint32_t)min_i64(first + pass.span_nodes, pass.end_node);                    \
        for (int step = 0, last = pass.rounds[end - 1]; step <= last; step++) {                      \
            FOR_EACH_THREAD (thread)                                                                 \
                for (uint32_t each = first + (uint32_t)thread; each < end; each += BVH_PASS_THREADS) \
                    if (pass.rounds[each] == (pass.upward ? step : last - step))                     \
                        name##_node(given, each);                                                    \
            GROUP_SYNC();                                                                            \
        }                                                                                            \
    }                                                                                                \
    DEVICE void name##_node(const name##_args *args, uint32_t node)
