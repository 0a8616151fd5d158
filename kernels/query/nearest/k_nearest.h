/* The k points of a cloud that are nearest to a point, in order. A tie goes to the lowest index.
 *
 *     Shortlists lists = find_own_shortlists(tree, first, count, k, listed);       for a packet
 *     uint64_t own[OWN_NEIGHBORS];                                                 then for each of its lanes
 *     Neighbors neighbors = neighbors_of(tree, point, neighbor_entries(own, heaps, thread, k), k);
 *     k_nearest(&neighbors, &lists, listed, lane);
 *
 * Usually that only ranks the point's shortlist. A point without one searches the tree alone. The best so far are then
 * a max-heap. Once it is full, its first entry, the farthest, is the limit of the traversal. It is sorted at the end.
 *
 * k_nearest measures to the tree's float32 points. k_nearest_exact only prunes by those, with a margin for their
 * rounding, and measures to the cloud's own coordinates in float64. */
#pragma once

#include "kernels/query/nearest/copies.h"
#include "kernels/query/nearest/nearest.h"
#include "kernels/query/nearest/shortlist.h"

/* Up to so many neighbours lie in the thread's own memory. More need `heaps`, uint64_t [threads, k]. */
enum { OWN_NEIGHBORS = SHORTLIST_MOST_K };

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

DEVICE __attribute__((always_inline)) double exact_distance_squared(const Neighbors *heap, uint32_t index)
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

/* Turns the heap into a list, the nearest first. */
DEVICE void neighbors_sort(Neighbors *heap)
{
    int count = heap->count;
    while (heap->count > 1) {
        uint64_t last = heap->entries[--heap->count];
        heap->entries[heap->count] = heap->entries[0];
        neighbors_replace_farthest(heap, last);
    }
    heap->count = count;
}

/* Into such a list. It is quick for entries that come nearly in order. */
DEVICE void neighbors_insert(Neighbors *list, uint64_t entry)
{
    int hole = list->count;
    for (; hole > 0 && is_nearer_entry(list, entry, list->entries[hole - 1]); hole--)
        if (hole < list->most)
            list->entries[hole] = list->entries[hole - 1];
    if (hole < list->most)
        list->entries[hole] = entry;
    list->count = min_i(list->count + 1, list->most);
}

/* NOLINTEND(clang-analyzer-core.*) */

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
    return holds_losing_copies(obb, heap) ? INFINITY : obb_remoteness(obb, heap->point);
}

DEVICE float neighbors_reach_squared(const Neighbors *heap, float until_full)
{
    return heap->count == heap->most ? neighbor_distance_squared(heap, 0) : until_full;
}

DEVICE float squared_distance_to(const Neighbors *heap, uint32_t position)
{
    return vec3_distance_squared(heap->tree->primitives[position].at, heap->point);
}

/* A PointTest, whose query is a SearchBall. */
DEVICE bool is_within_ball(Vec3 point, const void *query)
{
    const SearchBall *ball = (const SearchBall *)query;
    return vec3_distance_squared(point, ball->point) <= ball->limit;
}

DEVICE uint32_t candidates_within(const Neighbors *heap, float limit, uint32_t *next)
{
    SearchBall ball = {heap->point, limit};
    return points_that_pass(heap->tree, is_within_ball, &ball, next);
}

/* The `position` of each point that was within the limit when its leaf was opened. */
#define FOR_EACH_CANDIDATE(position, heap, limit)                                                       \
    FOR_EACH_LEAF (next_, (heap)->tree, distance_to_neighbors_box, heap, limit)                         \
        while (next_ != TRAVERSAL_ENDED)                                                                \
            for (uint32_t first_ = next_, bits_ = candidates_within(heap, limit, &next_), position = 0; \
                 bits_ && (position = first_ + lowest_bit(bits_), true); bits_ &= bits_ - 1)

/* Finds neighbors->most of them, or all the points if there are fewer. */
DEVICE void k_nearest_unsorted(Neighbors *neighbors, const Shortlists *lists, const ListedPositions listed, int lane)
{
    for (int i = 0; i < lists->counts[lane]; i++)
        neighbors_insert(neighbors, neighbor_entry(squared_distance_to(neighbors, listed[i][lane]), listed[i][lane]));
    if (lists->counts[lane] != NO_SHORTLIST)
        return;
    float reach = lists->limits[lane];
    FOR_EACH_CANDIDATE (position, neighbors, pruning_limit(reach)) {
        neighbors_offer(neighbors, neighbor_entry(squared_distance_to(neighbors, position), position));
        reach = neighbors_reach_squared(neighbors, reach);
    }
}

DEVICE void k_nearest(Neighbors *neighbors, const Shortlists *lists, const ListedPositions listed, int lane)
{
    k_nearest_unsorted(neighbors, lists, listed, lane);
    if (lists->counts[lane] == NO_SHORTLIST)
        neighbors_sort(neighbors);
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
    neighbors_sort(heap);
}

/* ---- Exactly ---- */

#define ROUNDING 1.3e-7f /* how far rounding to float32 can move two points apart, over their distance from 0 */

DEVICE void offer_exactly(Neighbors *heap, uint32_t position, uint32_t index, double most_squared)
{
    double squared = exact_distance_squared(heap, index);
    if (squared <= most_squared)
        neighbors_offer(heap, neighbor_entry((float)squared, position));
}

DEVICE float rounding_margin(Vec3 point)
{
    return ROUNDING * vec3_length(point);
}

DEVICE bool is_nearby(Vec3 point)
{
    return vec3_dot(point, point) < NEARBY_SQUARED;
}

/* The limit with which a point's shortlist starts, if nothing beyond `most` is to be found. */
DEVICE float first_exact_limit(Vec3 point, double most)
{
    return is_nearby(point) ? limit_despite_rounding((float)fmin(most * most, (double)NO_LIMIT), rounding_margin(point))
                            : NOT_SEARCHING;
}

DEVICE __attribute__((always_inline)) void k_nearest_nearby(Neighbors *heap, float limit, double most_squared)
{
    float margin = rounding_margin(heap->point);
    FOR_EACH_CANDIDATE (position, heap, limit) {
        offer_exactly(heap, position, primitive_index(&heap->tree->primitives[position]), most_squared);
        limit = min_f(limit_despite_rounding(neighbors_reach_squared(heap, limit), margin), limit);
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

/* All are measured first, so that their loads overlap. */
DEVICE void rank_exactly(Neighbors *neighbors, const ListedPositions listed, int lane, int count, double most_squared)
{
    float squared[SHORTLIST_KEYS];
    for (int i = 0; i < count; i++) {
        double exact =
            exact_distance_squared(neighbors, primitive_index(&neighbors->tree->primitives[listed[i][lane]]));
        squared[i] = exact <= most_squared ? (float)exact : INFINITY;
    }
    for (int i = 0; i < count; i++)
        if (squared[i] < INFINITY)
            neighbors_insert(neighbors, neighbor_entry(squared[i], listed[i][lane]));
}

/* Nothing beyond `most` is found. The lists must have started from first_exact_limit and rounding_margin. */
DEVICE void k_nearest_exact(Neighbors *neighbors, const Shortlists *lists, const ListedPositions listed, int lane,
                            const ExactPoints *exact, DVec3 point, double most)
{
    neighbors->exact = exact;
    neighbors->exact_point = clamp_far_point(point);
    double most_squared = most * most * (1 + 5e-16);
    if (lists->counts[lane] != NO_SHORTLIST) {
        rank_exactly(neighbors, listed, lane, lists->counts[lane], most_squared);
        return;
    }
    if (is_nearby(neighbors->point))
        k_nearest_nearby(neighbors, lists->limits[lane], most_squared);
    else
        k_nearest_from_afar(neighbors, most_squared);
    neighbors_sort(neighbors);
}
