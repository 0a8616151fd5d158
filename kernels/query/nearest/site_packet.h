/* Depth-first traversal of a NearestTree by a packet of sites that lie close together.
 *
 * One site's traversal is a chain of unpredictable branches. On the CPU, the sites of a packet share that chain: each
 * is a lane of a vector, and a box is opened if it is within the limit of any. On a GPU a packet is one site, since the
 * threads of a warp are the lanes there.
 *
 *     RUN_KERNEL(query, args, first, count, PACKET_SITES)
 *     {
 *         …
 *         for (Branch leaf; packet_next_leaf(tree, &packet, stack, &depth, &leaf);)
 *             …                                            may lower packet.limits
 *     }
 *
 * Each leaf within a limit is met once. The order depends on the other sites, so no answer may depend on it. */
#pragma once

#include "kernels/backend/run_kernel.h"
#include "kernels/query/nearest/traversal.h"

#ifdef __CUDACC__
enum { PACKET_SITES = 1 };
#else
enum { PACKET_SITES = 8 };
#endif

#ifdef __AVX2__
#include <immintrin.h>
#endif

/* Its turns must be independent and free of branches. */
#define FOR_EACH_LANE(lane) VECTORIZE for (int lane = 0; lane < PACKET_SITES; lane++)

#define NOT_SEARCHING (-INFINITY)

typedef struct {
    float x[PACKET_SITES], y[PACKET_SITES], z[PACKET_SITES];
    float limits[PACKET_SITES]; /* finite squared distances, or NOT_SEARCHING */
} SitePacket;

DEVICE void packet_set(SitePacket *packet, int lane, Vec3 site, float limit)
{
    packet->x[lane] = site.x;
    packet->y[lane] = site.y;
    packet->z[lane] = site.z;
    packet->limits[lane] = limit;
}

DEVICE Vec3 packet_site(const SitePacket *packet, int lane)
{
    return vec3(packet->x[lane], packet->y[lane], packet->z[lane]);
}

/* A bit for each lane in which the first is at most the second. */
DEVICE uint32_t lanes_at_most(const float *first, const float *second)
{
    uint32_t lanes = 0;
#ifdef __AVX2__
    for (int lane = 0; lane < PACKET_SITES; lane += 8)
        lanes |= (uint32_t)_mm256_movemask_ps(
                     _mm256_cmp_ps(_mm256_loadu_ps(first + lane), _mm256_loadu_ps(second + lane), _CMP_LE_OQ))
                 << lane;
#else
    for (int lane = 0; lane < PACKET_SITES; lane++)
        lanes |= (uint32_t)(first[lane] <= second[lane]) << lane;
#endif
    return lanes;
}

/* Without a branch, also where the condition is the same in all lanes. */
DEVICE float float_choose(bool condition, float if_so, float if_not)
{
    uint32_t mask = -(uint32_t)condition;
    return float_from_bits((float_bits(if_so) & mask) | (float_bits(if_not) & ~mask));
}

/* A node or a leaf, and the remoteness of its box. That is infinite for a lane that does not go there. */
typedef struct {
    float distances[PACKET_SITES];
    uint32_t child;
} __attribute__((aligned(8))) Branch;

enum { PACKET_STACK = BVH_MOST_DEPTH + 1 };

/* Returns the depth of the stack. */
DEVICE int packet_start(const NearestTree *tree, Branch stack[PACKET_STACK])
{
    Branch root = {{0}, tree->root};
    stack[0] = root;
    return 1;
}

/* GCC would assign it in half vectors, and the next load of a whole one would stall. */
DEVICE void branch_copy(Branch *to, const Branch *from)
{
    to->child = from->child;
    FOR_EACH_LANE (lane)
        to->distances[lane] = from->distances[lane];
}

DEVICE void packet_pop(const SitePacket *packet, const Branch *stack, int *depth, Branch *next)
{
    while (*depth > 0) {
        branch_copy(next, &stack[--*depth]);
        if (lanes_at_most(next->distances, packet->limits))
            return;
    }
    next->child = TRAVERSAL_ENDED;
}

/* Goes on to the child that is nearer for most lanes, and pushes the other. */
DEVICE void packet_open_node(const NearestTree *tree, const SitePacket *packet, Branch *stack, int *depth, Branch *next)
{
    NearestNode node = tree->nodes[next->child];
    float left[PACKET_SITES], right[PACKET_SITES];
    FOR_EACH_LANE (lane) {
        bool is_here = PACKET_SITES == 1 || next->distances[lane] <= packet->limits[lane];
        float to_left = obb_remoteness(&node.boxes[0], packet_site(packet, lane));
        float to_right = obb_remoteness(&node.boxes[1], packet_site(packet, lane));
        left[lane] = is_here ? to_left : INFINITY;
        right[lane] = is_here ? to_right : INFINITY;
    }
    uint32_t want_left = lanes_at_most(left, packet->limits), want_right = lanes_at_most(right, packet->limits);
    uint32_t for_left = want_left & lanes_at_most(left, right), for_right = want_right & ~for_left;
    bool right_first = PACKET_SITES == 1 ? for_right : count_ones_u32(for_right) > count_ones_u32(for_left);
    Branch farther;
    farther.child = right_first ? node.boxes[0].child : node.boxes[1].child;
    next->child = right_first ? node.boxes[1].child : node.boxes[0].child;
    FOR_EACH_LANE (lane) {
        farther.distances[lane] = float_choose(right_first, left[lane], right[lane]);
        next->distances[lane] = float_choose(right_first, right[lane], left[lane]);
    }

    bool wants_farther = right_first ? want_left : want_right;
    if (PACKET_SITES > 1 || wants_farther) /* on the CPU, a store costs less than a branch */
        branch_copy(&stack[*depth], &farther);
    *depth += wants_farther;
    if (!(want_left | want_right))
        packet_pop(packet, stack, depth, next);
}

/* False if there is none. Its `child` is the position of its first primitive. */
DEVICE bool packet_next_leaf(const NearestTree *tree, const SitePacket *packet, Branch *stack, int *depth, Branch *leaf)
{
    packet_pop(packet, stack, depth, leaf);
    while (!bvh_is_leaf(leaf->child))
        packet_open_node(tree, packet, stack, depth, leaf);
    bool is_found = leaf->child != TRAVERSAL_ENDED;
    leaf->child &= ~BVH_LEAF;
    return is_found;
}
