/* For each site of a packet, a short list of points that is sure to hold its k nearest. k_nearest.h ranks them.
 *
 * A heap would branch at each of its levels. So a site keeps sorted 32-bit keys, and a new key sinks through all of
 * them with a minimum and a maximum for each. That fits a CPU's vectors and a GPU's registers.
 *
 *     key     | a squared distance, less its lowest bits | slot |       positions[slot] is the point
 *
 *     keys    | unused: 0 |       the k least       | spares |          the key that drops out frees its slot
 *                                                  ▲
 *                                   the k-th sets the site's limit
 *
 * Keys are coarse, so the limit leaves room for all that may rank before the k-th, and the spares hold those. A site
 * with more such ties than spares gets no list, but its limit still holds. */
#pragma once

#include "kernels/query/nearest/site_packet.h"

enum { SHORTLIST_MOST_K = 32, SPARE_KEYS = 6, SHORTLIST_KEYS = SHORTLIST_MOST_K + SPARE_KEYS };
enum { SLOT_MASK = 63, NO_SHORTLIST = -1 };

/* A search that meets more leaves is given up. It may be in a heap of copies, which k_nearest.h takes at once. */
enum { SHORTLIST_MOST_LEAVES = 1024 };

#define EMPTY_KEY 0x7f000000u /* beyond any limit */
#define NO_LIMIT 1e30f

typedef struct {
    int counts[PACKET_SITES];   /* or NO_SHORTLIST */
    float limits[PACKET_SITES]; /* no neighbour is farther, squared */
} Shortlists;

typedef uint32_t ListedPositions[SHORTLIST_KEYS][PACKET_SITES]; /* in nearly the order of their distances */

/* The limit that keeps every point at this squared distance, if rounding has moved it by up to `margin`. */
DEVICE float limit_despite_rounding(float squared, float margin)
{
    float reach = sqrtf(squared) + margin;
    return pruning_limit(reach * reach);
}

DEVICE float limit_of_key(uint32_t key, float margin)
{
    return pruning_limit(limit_despite_rounding(float_from_bits(key | SLOT_MASK), 2 * margin));
}

DEVICE bool is_key_within(uint32_t key, float limit)
{
    return float_from_bits(key & ~SLOT_MASK) <= limit;
}

/* These are no struct, since nvcc keeps all of one in memory if any part must be there. */
typedef uint32_t Keys[SHORTLIST_KEYS][PACKET_SITES];
typedef uint32_t Slots[SHORTLIST_KEYS + 1][PACKET_SITES];

/* Leaves in `sinking` the keys that drop out. */
DEVICE void sink_keys(Keys keys, int first_key, uint32_t sinking[PACKET_SITES])
{
    UNROLL
    for (int rank = first_key; rank < SHORTLIST_KEYS; rank++) {
        FOR_EACH_LANE (lane) {
            uint32_t held = keys[rank][lane], offered = sinking[lane];
            keys[rank][lane] = held < offered ? held : offered;
            sinking[lane] = held < offered ? offered : held;
        }
    }
}

DEVICE uint32_t lowest_bit(uint32_t bits)
{
    return (uint32_t)count_ones_u32(~bits & (bits - 1));
}

typedef bool PointTest(Vec3 point, const void *query);

/* A bit for each of a leaf's next points, up to 32, that passes. Testing them all first takes no branch, and lets the
 * threads of a warp go on with theirs together. `*next` moves on, to TRAVERSAL_ENDED after the last. */
DEVICE __attribute__((always_inline)) uint32_t points_that_pass(const NearestTree *tree, PointTest *test,
                                                                const void *query, uint32_t *next)
{
    const Corner *points = tree->primitives + *next;
    uint32_t passed = 0;
    for (int i = 0; i < 32; i++) {
        Corner point = points[i];
        passed |= (uint32_t)test(point.at, query) << i;
        if (point.tag & LAST_IN_LEAF) {
            *next = TRAVERSAL_ENDED;
            return passed;
        }
    }
    *next += 32;
    return passed;
}

/* A PointTest, whose query is a SitePacket. */
DEVICE bool is_within_any_limit(Vec3 point, const void *query)
{
    const SitePacket *packet = (const SitePacket *)query;
    float squared[PACKET_SITES];
    FOR_EACH_LANE (lane)
        squared[lane] = vec3_distance_squared(point, packet_site(packet, lane));
    return lanes_at_most(squared, packet->limits) != 0;
}

/* `dropped` are the keys that last dropped out, whose slots are free. A point that one lane wants goes to all. */
DEVICE void offer_leaf(const NearestTree *tree, const SitePacket *packet, uint32_t leaf, Keys keys, int first_key,
                       Slots positions, uint32_t dropped[PACKET_SITES])
{
    for (uint32_t next = leaf; next != TRAVERSAL_ENDED;) {
        uint32_t first = next;
        for (uint32_t bits = points_that_pass(tree, is_within_any_limit, packet, &next); bits; bits &= bits - 1) {
            uint32_t position = first + lowest_bit(bits);
            Vec3 point = tree->primitives[position].at;
            for (int lane = 0; lane < PACKET_SITES; lane++)
                positions[dropped[lane] & SLOT_MASK][lane] = position;
            FOR_EACH_LANE (lane) {
                float squared = vec3_distance_squared(point, packet_site(packet, lane));
                dropped[lane] = (float_bits(squared) & ~SLOT_MASK) | (dropped[lane] & SLOT_MASK);
            }
            sink_keys(keys, first_key, dropped);
        }
    }
}

/* The keys before `first_key` must be unused. They are left out. */
DEVICE void fill_shortlists(const NearestTree *tree, SitePacket packet, const float margins[PACKET_SITES], int k,
                            int first_key, Shortlists *lists, ListedPositions listed)
{
    int unused = SHORTLIST_MOST_K - k;
    Keys keys;
    Slots positions;
    uint32_t dropped[PACKET_SITES] = {0};
    UNROLL
    for (int rank = first_key; rank < SHORTLIST_KEYS; rank++) {
        FOR_EACH_LANE (lane)
            keys[rank][lane] = rank < unused ? 0 : EMPTY_KEY | (uint32_t)(rank - unused + 1);
    }

    Branch stack[PACKET_STACK], leaf;
    for (int depth = packet_start(tree, stack), leaves = 1; packet_next_leaf(tree, &packet, stack, &depth, &leaf);
         leaves++) {
        offer_leaf(tree, &packet, leaf.child, keys, first_key, positions, dropped);
        FOR_EACH_LANE (lane) {
            float limit = min_f(limit_of_key(keys[SHORTLIST_MOST_K - 1][lane], margins[lane]), lists->limits[lane]);
            bool gives_up = (packet.limits[lane] == NOT_SEARCHING) | (leaves >= SHORTLIST_MOST_LEAVES) |
                            is_key_within(keys[SHORTLIST_KEYS - 1][lane], limit);
            lists->limits[lane] = limit;
            packet.limits[lane] = gives_up ? NOT_SEARCHING : limit;
        }
    }

    for (int lane = 0; lane < PACKET_SITES; lane++) {
        int count = 0;
        UNROLL
        for (int rank = first_key; rank < SHORTLIST_KEYS; rank++)
            if (rank >= unused && is_key_within(keys[rank][lane], packet.limits[lane]))
                listed[count++][lane] = positions[keys[rank][lane] & SLOT_MASK][lane];
        lists->counts[lane] = packet.limits[lane] == NOT_SEARCHING ? NO_SHORTLIST : count;
    }
}

/* `margins` are how far rounding may have moved each site from the points. Past SHORTLIST_MOST_K there are no lists. */
DEVICE Shortlists find_shortlists(const NearestTree *tree, SitePacket packet, const float margins[PACKET_SITES], int k,
                                  ListedPositions listed)
{
    Shortlists lists;
    FOR_EACH_LANE (lane) {
        lists.counts[lane] = NO_SHORTLIST;
        lists.limits[lane] = packet.limits[lane];
    }
    /* Registers need constant indices, so there are two sizes. The usual one takes a point and its 16 neighbours. */
    const int usual_k = 17;
    if (k <= usual_k)
        fill_shortlists(tree, packet, margins, k, SHORTLIST_MOST_K - usual_k, &lists, listed);
    else if (k <= SHORTLIST_MOST_K)
        fill_shortlists(tree, packet, margins, k, 0, &lists, listed);
    return lists;
}

/* For `count` of the tree's own points, from position `first` on. */
DEVICE Shortlists find_own_shortlists(const NearestTree *tree, int64_t first, int count, int k, ListedPositions listed)
{
    SitePacket packet;
    const float margins[PACKET_SITES] = {0};
    for (int lane = 0; lane < PACKET_SITES; lane++)
        packet_set(&packet, lane, tree->primitives[first + min_i(lane, count - 1)].at, NO_LIMIT);
    return find_shortlists(tree, packet, margins, k, listed);
}
