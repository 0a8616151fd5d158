/* The k points of a cloud that are nearest to a point, found by one thread. A tie goes to the lowest index.
 *
 *     uint64_t own[OWN_NEIGHBORS];
 *     Neighbors neighbors = neighbors_of(tree, point, neighbor_entries(own, heaps, thread, k), k);
 *     k_nearest(&neighbors);
 *
 * The best so far are a max-heap. Once it is full, its first entry, the farthest, is the limit of the traversal.
 *
 * k_nearest measures to the tree's float32 points. k_nearest_exact only prunes by those, with a margin for their
 * rounding, and measures to the cloud's own coordinates in float64. */
#pragma once

#include "kernels/query/nearest/copies.h"
#include "kernels/query/nearest/nearest.h"

/* Up to so many neighbours lie in the thread's own memory. More need `heaps`, uint64_t [threads, k]. */
enum { OWN_NEIGHBORS = 32 };

PORTABLE size_t neighbor_heap_bytes(int k)
{
    return k > OWN_NEIGHBORS ? (size_t)k * sizeof(uint64_t) : 0;
}

DEVICE uint64_t *neighbor_entries(uint64_t *own, uint64_t *heaps, int64_t thread, int k)
{
    return k > OWN_NEIGHBORS ? heaps + thread * k : own;
}

typedef struct {
    Positions given;
    double scale; /* and then the shift, into the tree's frame */
    DVec3 shift;
} ExactPoints;

typedef struct {
    const NearestTree *tree;
    Vec3 point;
    uint64_t *entries; /* each has the bits of a squared distance above a position */
    int count, most;

    const ExactPoints *exact; /* NULL unless the search is exact */
    DVec3 exact_point;
} Neighbors;

DEVICE Neighbors neighbors_of(const NearestTree *tree, Vec3 point, uint64_t *entries, int k)
{
    Neighbors none = {tree, point, entries, 0, k, NULL, {0, 0, 0}};
    return none;
}

/* NOLINTBEGIN(clang-analyzer-core.*): it does not know that k and the count of points are at least 1 */
DEVICE uint32_t neighbor_position(const Neighbors *heap, int entry)
{
    return (uint32_t)heap->entries[entry];
}

DEVICE float neighbor_distance_squared(const Neighbors *heap, int entry)
{
    return float_from_bits((uint32_t)(heap->entries[entry] >> 32));
}

DEVICE DVec3 exact_point_at(const ExactPoints *exact, uint32_t index)
{
    return dvec3_add_scaled(exact->shift, positions_get(exact->given, index), exact->scale);
}

DEVICE double exact_distance_squared(const Neighbors *heap, uint32_t index)
{
    DVec3 gap = dvec3_sub(clamp_far_point(exact_point_at(heap->exact, index)), heap->exact_point);
    return dvec3_dot(gap, gap);
}

DEVICE uint64_t neighbor_entry(float squared, uint32_t position)
{
    return (uint64_t)float_bits(squared) << 32 | position;
}

DEVICE bool wins_tie(const Neighbors *heap, uint32_t position, uint32_t other_position)
{
    uint32_t index = primitive_index(&heap->tree->primitives[position]);
    uint32_t other = primitive_index(&heap->tree->primitives[other_position]);
    double lead = heap->exact ? exact_distance_squared(heap, other) - exact_distance_squared(heap, index) : 0;
    return lead != 0 ? lead > 0 : index < other;
}

DEVICE bool is_nearer_entry(const Neighbors *heap, uint64_t entry, uint64_t other)
{
    if (__builtin_expect(entry >> 32 == other >> 32, 0))
        return wins_tie(heap, (uint32_t)entry, (uint32_t)other);
    return entry < other;
}

/* Which child is the farther cannot be predicted, so it is chosen without a branch. */
DEVICE void neighbors_replace_farthest(const Neighbors *heap, uint64_t entry)
{
    int hole = 0;
    for (int child = 1; child < heap->count; child = 2 * hole + 1) {
        uint64_t left = heap->entries[child], right = child + 1 < heap->count ? heap->entries[child + 1] : 0;
        bool goes_right = right > left;
        if (__builtin_expect(left >> 32 == right >> 32, 0))
            goes_right = child + 1 < heap->count && wins_tie(heap, (uint32_t)left, (uint32_t)right);
        uint64_t farther = goes_right ? right : left;
        if (!is_nearer_entry(heap, entry, farther))
            break;
        heap->entries[hole] = farther;
        hole = child + goes_right;
    }
    heap->entries[hole] = entry;
}

DEVICE void neighbors_offer(Neighbors *heap, uint64_t entry)
{
    if (heap->count == heap->most) {
        if (is_nearer_entry(heap, entry, heap->entries[0]))
            neighbors_replace_farthest(heap, entry);
        return;
    }
    int hole = heap->count++;
    for (; hole > 0 && is_nearer_entry(heap, heap->entries[(hole - 1) / 2], entry); hole = (hole - 1) / 2)
        heap->entries[hole] = heap->entries[(hole - 1) / 2];
    heap->entries[hole] = entry;
}

/* NOLINTEND(clang-analyzer-core.*) */

/* Repeating this takes the neighbours out in order, the farthest first. */
DEVICE void neighbors_drop_farthest(Neighbors *heap)
{
    heap->count--;
    neighbors_replace_farthest(heap, heap->entries[heap->count]);
}

/* If the first of some copies is no neighbour then none is. */
DEVICE bool holds_losing_copies(const Obb *obb, const Neighbors *heap)
{
    if (!holds_copies(obb) || heap->count < heap->most)
        return false;
    uint32_t first = outermost_leaf(heap->tree, obb, 0);
    Corner copy = heap->tree->primitives[first];
    float squared = heap->exact ? (float)exact_distance_squared(heap, primitive_index(&copy))
                                : vec3_distance_squared(copy.at, heap->point);
    return !is_nearer_entry(heap, neighbor_entry(squared, first), heap->entries[0]);
}

/* A BoxDistance, squared, whose query is the Neighbors. */
DEVICE float distance_to_neighbors_box(const Obb *obb, uint32_t number, const void *query)
{
    const Neighbors *heap = (const Neighbors *)query;
    return holds_losing_copies(obb, heap) ? INFINITY : obb_distance_squared(obb, heap->point);
}

DEVICE float neighbors_reach_squared(const Neighbors *heap, float until_full)
{
    return heap->count == heap->most ? neighbor_distance_squared(heap, 0) : until_full;
}

/* A bit for each of a leaf's next points, up to 32, that is within the limit. Testing them all first takes no branch,
 * and lets the threads of a warp go on to offer theirs together. `*next` moves on, to TRAVERSAL_ENDED after the last.
 */
DEVICE uint32_t points_within(const Neighbors *heap, float limit, uint32_t *next)
{
    const Corner *points = heap->tree->primitives + *next;
    uint32_t within = 0;
    for (int i = 0; i < 32; i++) {
        Corner point = points[i];
        within |= (uint32_t)(vec3_distance_squared(point.at, heap->point) <= limit) << i;
        if (point.tag & LAST_IN_LEAF) {
            *next = TRAVERSAL_ENDED;
            return within;
        }
    }
    *next += 32;
    return within;
}

DEVICE uint32_t lowest_bit(uint32_t bits)
{
    return (uint32_t)count_ones_u32(~bits & (bits - 1));
}

/* The `position` of each point that was within the limit when its leaf was opened. */
#define FOR_EACH_CANDIDATE(position, heap, limit)                                                   \
    FOR_EACH_LEAF (next_, (heap)->tree, distance_to_neighbors_box, heap, limit)                     \
        while (next_ != TRAVERSAL_ENDED)                                                            \
            for (uint32_t first_ = next_, bits_ = points_within(heap, limit, &next_), position = 0; \
                 bits_ && (position = first_ + lowest_bit(bits_), true); bits_ &= bits_ - 1)

/* Finds heap->most neighbours, or all the points if there are fewer. */
DEVICE void k_nearest(Neighbors *heap)
{
    float reach = INFINITY;
    FOR_EACH_CANDIDATE (position, heap, pruning_limit(reach)) {
        float squared = vec3_distance_squared(heap->tree->primitives[position].at, heap->point);
        neighbors_offer(heap, neighbor_entry(squared, position));
        reach = neighbors_reach_squared(heap, reach);
    }
}

/* ---- Off a line ---- */

typedef struct {
    const Neighbors *heap;
    Vec3 along;
} AvoidedLine;

/* Whether a ball lies within 30° of the line, as seen from the point. */
DEVICE bool is_along_line(const AvoidedLine *line, Vec3 centre, float radius)
{
    Vec3 gap = vec3_sub(centre, line->heap->point);
    float along = vec3_dot(gap, line->along), across = vec3_length(vec3_add_scaled(gap, line->along, -along));
    return 0.5f * fabsf(along) - 0.866f * across >= radius;
}

DEVICE float distance_to_box_off_line(const Obb *obb, uint32_t number, const void *query)
{
    const AvoidedLine *line = (const AvoidedLine *)query;
    return is_along_line(line, obb->centre, vec3_length(obb_half_size(obb)))
               ? INFINITY
               : distance_to_neighbors_box(obb, number, line->heap);
}

/* The nearest points that lie more than 30° off the line through the point, between two squared distances. */
DEVICE void k_nearest_off_line(Neighbors *heap, Vec3 along, float least, float reach)
{
    AvoidedLine line = {heap, along};
    FOR_EACH_LEAF (position, heap->tree, distance_to_box_off_line, &line, pruning_limit(reach))
        FOR_EACH_IN_LEAF (other, position, heap->tree, 1) {
            float squared = vec3_distance_squared(other.a.at, heap->point);
            if (squared <= reach && squared > least && !is_along_line(&line, other.a.at, 0)) {
                neighbors_offer(heap, neighbor_entry(squared, position));
                reach = neighbors_reach_squared(heap, reach);
            }
        }
}

/* ---- Exactly ---- */

#define ROUNDING 1.3e-7f /* how far rounding to float32 can move two points apart, over their distance from 0 */

DEVICE void offer_exactly(Neighbors *heap, uint32_t position, uint32_t index, double most_squared)
{
    double squared = exact_distance_squared(heap, index);
    if (squared <= most_squared)
        neighbors_offer(heap, neighbor_entry((float)squared, position));
}

DEVICE float limit_despite_rounding(float squared, float margin)
{
    float reach = sqrtf(squared) + margin;
    return pruning_limit(reach * reach);
}

DEVICE __attribute__((always_inline)) void k_nearest_nearby(Neighbors *heap, double most_squared)
{
    float margin = ROUNDING * vec3_length(heap->point), most = (float)fmin(most_squared, 1e30);
    float limit = limit_despite_rounding(most, margin);
    FOR_EACH_CANDIDATE (position, heap, limit) {
        offer_exactly(heap, position, primitive_index(&heap->tree->primitives[position]), most_squared);
        limit = limit_despite_rounding(neighbors_reach_squared(heap, most), margin);
    }
}

/* As in nearest_f64, distances count from the point's own distance from 0. */
DEVICE float distance_to_box_from_afar(const Obb *obb, uint32_t number, const void *query)
{
    const Neighbors *heap = (const Neighbors *)query;
    float margin = ROUNDING * (vec3_length(obb->centre) + vec3_length(obb_half_size(obb)));
    return holds_losing_copies(obb, heap)
               ? INFINITY
               : (float)(obb_distance_f64(obb, heap->exact_point) - margin - dvec3_length(heap->exact_point));
}

/* Float32 would see the whole cloud as about equally near. */
DEVICE void k_nearest_from_afar(Neighbors *heap, double most_squared)
{
    double base = dvec3_length(heap->exact_point) * (1 - 1e-15), reach = fmin(sqrt(most_squared), 1e30);
    FOR_EACH_LEAF (position, heap->tree, distance_to_box_from_afar, heap, (float)(reach - base)) {
        FOR_EACH_IN_LEAF (other, position, heap->tree, 1)
            offer_exactly(heap, position, primitive_index(&other.a), most_squared);
        if (heap->count == heap->most)
            reach = sqrt(
                exact_distance_squared(heap, primitive_index(&heap->tree->primitives[neighbor_position(heap, 0)])));
    }
}

/* Nothing beyond `most` is found. */
DEVICE void k_nearest_exact(Neighbors *heap, const ExactPoints *exact, DVec3 point, double most)
{
    heap->exact = exact;
    heap->exact_point = clamp_far_point(point);
    double most_squared = most * most * (1 + 5e-16);
    if (vec3_dot(heap->point, heap->point) < NEARBY_SQUARED)
        k_nearest_nearby(heap, most_squared);
    else
        k_nearest_from_afar(heap, most_squared);
}
