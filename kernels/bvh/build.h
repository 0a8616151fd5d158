/* A binary tree of boxes, built on the device. It is the same on every run. Queries derive their own layouts from it.
 * Kernels may include this too. */
#pragma once

#include "common/status.h"
#include "kernels/bvh/shape.h"

/* No path from the root passes more nodes than this. */
enum { BVH_MOST_DEPTH = 64 };

/* A reference is the index of a node, or BVH_LEAF | the position in `order` of one primitive. */
#define BVH_LEAF 0x80000000u

typedef struct {
    uint32_t left, right;  /* references */
    uint32_t first, count; /* the positions in `order` of all below it: left's, then right's */
} __attribute__((aligned(16))) BvhNode;

/* The arrays are allocations of the job's: free each as soon as it has served. */
typedef struct {
    uint32_t count;  /* primitives in the tree, which has count - 1 nodes. It may be 0 */
    uint32_t root;   /* a reference: the last node, or a leaf if there is one primitive */
    uint32_t *order; /* [count]: the primitive at each position */
    BvhNode *nodes;
    Box *boxes;      /* of the nodes */
    uint8_t *rounds; /* of the nodes, for BvhPass. A node's children have lower indices than its own */
} Bvh;

/* What the tree keeps small: its boxes' surfaces, which rays hit, or their diagonals, for queries by distance. */
typedef enum { BVH_FOR_RAYS, BVH_FOR_DISTANCES } BvhPurpose;

/* `boxes` are on the device, most of them within [-1, 1]³. A primitive whose box is empty is left out. */
Status bvh_build(Compute *compute, const Box *boxes, int64_t count, BvhPurpose purpose, Bvh *bvh);

/* The same, from a shape's primitives. Points that are not finite are left out. */
Status bvh_build_shape(Compute *compute, const Shape *shape, BvhPurpose purpose, Bvh *bvh);

void bvh_free(Compute *compute, Bvh *bvh); /* set an array that was freed earlier, or is to stay, to NULL */

size_t bvh_bytes(int64_t count);       /* what a Bvh holds: 45 a primitive */
size_t bvh_build_bytes(int64_t count); /* the most held while building: that, the primitives' boxes and scratch: 70 */

PORTABLE bool bvh_is_leaf(uint32_t reference)
{
    return reference & BVH_LEAF;
}

/* The positions in `order` that a reference covers. */
PORTABLE uint32_t bvh_first(const BvhNode *nodes, uint32_t reference)
{
    return bvh_is_leaf(reference) ? reference & ~BVH_LEAF : nodes[reference].first;
}

PORTABLE uint32_t bvh_count(const BvhNode *nodes, uint32_t reference)
{
    return bvh_is_leaf(reference) ? 1 : nodes[reference].count;
}

/* Visiting each node of a Bvh once: upward, after its children, or downward, before them.
 *
 *     typedef struct { BvhPass pass; … } JoinArgs;           the arguments begin with a BvhPass
 *     BVH_PASS_KERNEL(join, args, node) { … }                in a *_kernels.c
 *     BVH_PASS_UP(compute, &bvh, join, &args);               on the host
 */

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
