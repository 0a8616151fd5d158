/* The primitive that is nearest to each site of a chunk.
 *
 * The search is branch and bound. A site keeps its best candidate so far, and opens only the boxes that are no farther
 * than that. Sites come sorted along a curve, so the answer of the site before is a good first candidate.
 *
 * One site's search is a chain of dependent loads and unpredictable branches, which suits neither a warp nor a CPU's
 * vectors. So 32 sites search together. Their open work lies on two shared stacks, as tasks "this node, for that site":
 *
 *                      ┌── children that are nodes ──┐
 *                      ▼                             │
 *     start ──▶ stack of nodes ──▶ test both boxes against the site's limit
 *                                                    │ children that are leaves
 *               stack of leaves ◀────────────────────┘
 *                      └──▶ measure the primitives ──▶ a better candidate lowers the site's limit
 *
 * Each step pops up to 32 tasks from one stack, whichever sites they are for, and does the same arithmetic on all. The
 * order of the tasks does not change the answer: the least distance wins, and then the lowest index. (Only a search
 * that may stop early, at `enough`, depends on the order.)
 *
 * nearest_cpu.c and nearest_gpu.cu do this in float32. They mark the sites for which float32 is not enough, and the
 * caller gives those to nearest_f64, a plain traversal. */
#pragma once

#include "kernels/query/nearest/primitive.h"
#include "kernels/query/nearest/traversal.h"
#include "kernels/sites/site.h"

#define NO_PRIMITIVE UINT32_MAX
#define NEEDS_F64 (NO_PRIMITIVE - 1)
#define NEARBY_SQUARED 64 /* the distance from 0 up to which a site is searched in float32 */

/* In local lengths. */
typedef struct {
    double most;   /* nothing farther is found */
    double enough; /* anything nearer ends the search */
    double offset_scale;
    float most_squared, enough_squared;
} SearchLimits;

/* `scale` is the local length of one unit of the others. What lies just at `most` is found, despite rounding. */
PORTABLE SearchLimits search_limits(double most, double enough, double scale)
{
    double reach = most * scale * (1 + 2e-7) + 1e-7, near = enough > 0 ? enough * scale : -INFINITY;
    SearchLimits limits = {reach, near, scale, (float)fmin(reach * reach, 1e30), (float)fmin(near * fabs(near), 1e30)};
    return limits;
}

typedef struct {
    NearestTree tree;
    SearchLimits limits;
    double unit;          /* the world length of a local one */
    float max_distance;   /* in the world */
    bool skip_same_index; /* for a cloud against itself: site i may not find point i */
} NearestQuery;

typedef struct {
    SiteChunk chunk;
    NearestQuery query;
    int64_t first, end; /* the chunk's threads that this launch covers */
    uint32_t *results;  /* see result_of: a primitive's position, NO_PRIMITIVE or NEEDS_F64 */
    float *distances;   /* by slot, in the world, and NaN without a primitive; or NULL */
} NearestArgs;
KERNEL_DECLARE(find_nearest, NearestArgs);

typedef struct {
    uint32_t position, index;
    float squared;
} Candidate;

DEVICE Candidate no_candidate(float squared)
{
    Candidate nothing = {NO_PRIMITIVE, NO_PRIMITIVE, squared};
    return nothing;
}

/* The candidate with the least key wins: the nearest, and of those the lowest index. */
DEVICE uint64_t candidate_key(Candidate candidate)
{
    return (uint64_t)float_bits(candidate.squared) << 32 | candidate.index;
}

/* The squared distance beyond which no box need be opened. It is negative if the search is over. */
DEVICE float limit_after(Candidate best, const SearchLimits *limits)
{
    return best.squared < limits->enough_squared && best.index != NO_PRIMITIVE ? -1 : pruning_limit(best.squared);
}

/* A first candidate for a site without a neighbour to ask: the leaf that one greedy descent from `next` ends in, or
 * NO_PRIMITIVE. A large box may be near although its contents are not, so the distance to its centre counts too. */
DEVICE uint32_t guess_by_descent(const NearestTree *tree, uint32_t next, Vec3 point, const SearchLimits *limits)
{
    while (!bvh_is_leaf(next)) {
        NearestNode node = tree->nodes[next];
        float to_box[2], score[2];
        UNROLL
        for (int k = 0; k < 2; k++) {
            to_box[k] = obb_distance_squared(&node.boxes[k], point);
            score[k] = to_box[k] + vec3_distance_squared(point, node.boxes[k].centre);
        }
        if (min_f(to_box[0], to_box[1]) > limits->most_squared)
            return NO_PRIMITIVE;
        next = score[1] < score[0] ? node.boxes[1].child : node.boxes[0].child;
    }
    return next & ~BVH_LEAF;
}

/* A task is one word: a node's index or a primitive's position, above the number of the site that it is for. */
enum { TASK_SITE_BITS = 5, BATCH_SITES = 1 << TASK_SITE_BITS };

DEVICE uint32_t task_of(uint32_t child, uint32_t site)
{
    return child << TASK_SITE_BITS | site;
}

typedef struct {
    Vec3 point;
    float limit; /* see limit_after */
} __attribute__((aligned(16))) SearchBall;

DEVICE bool fits_in_tasks(const NearestTree *tree)
{
    return tree->count <= 1u << (32 - TASK_SITE_BITS);
}

/* Offsets and positions that overflow a task need nearest_f64. So does a distant site: float32 would see a wide patch
 * as equally near, try all of it, and pick at random. */
DEVICE bool is_searched_in_f32(const NearestTree *tree, const Site *site)
{
    return site->asked && !tree->offsets && fits_in_tasks(tree) &&
           vec3_dot(site->position, site->position) < NEARBY_SQUARED;
}

/* The result of any other site. */
DEVICE Candidate not_searched(const Site *site)
{
    Candidate none = {site->asked ? NEEDS_F64 : NO_PRIMITIVE, NO_PRIMITIVE, 0};
    return none;
}

/* The index that the site may not find, or NO_PRIMITIVE. */
DEVICE uint32_t skipped_index(const NearestArgs *args, const Site *site)
{
    return args->query.skip_same_index ? (uint32_t)(args->chunk.first + site->slot) : NO_PRIMITIVE;
}

/* Points' results are stored by thread, so that writes are adjacent. A grid's go by slot: it has threads to spare. */
DEVICE uint32_t *result_of(const NearestArgs *args, int64_t thread, const Site *site)
{
    return &args->results[args->chunk.points.data ? thread : site->slot];
}

DEVICE void write_result(const NearestArgs *args, int64_t thread, const Site *site, Candidate best)
{
    float distance = min_f((float)(sqrtf(best.squared) * args->query.unit), args->query.max_distance);
    *result_of(args, thread, site) = best.position;
    if (args->distances)
        args->distances[site->slot] = best.position < NEEDS_F64 ? distance : NAN;
}

/* The float64 search. `base`, the point's distance from the origin, is subtracted from every distance, so that those of
 * a far point still differ when the traversal rounds them to float32. */
typedef struct {
    DVec3 point;
    double base, offset_scale;
    const uint32_t *max_offsets;
} QueryF64;

DEVICE float box_distance_f64(const Obb *obb, uint32_t number, const void *untyped)
{
    const QueryF64 *query = (const QueryF64 *)untyped;
    double offset = query->max_offsets ? float_from_ordered(query->max_offsets[number]) * query->offset_scale : 0;
    return (float)(obb_distance_f64(obb, query->point) - offset - query->base);
}

DEVICE double length_without_overflow(DVec3 v)
{
    double squared = dvec3_dot(v, v);
    return squared < INFINITY ? sqrt(squared) : 0x1p600 * dvec3_length(dvec3_scale(v, 0x1p-600));
}

/* Returns the position of the primitive, or NO_PRIMITIVE. */
DEVICE uint32_t nearest_f64(const NearestTree *tree, DVec3 point, const SearchLimits *limits, uint32_t skipped)
{
    QueryF64 query = {clamp_far_point(point), 0, limits->offset_scale, tree->max_offsets};
    query.base = dvec3_length(query.point);
    double base = length_without_overflow(point), least = limits->most - base;
    uint32_t best = NO_PRIMITIVE, best_index = NO_PRIMITIVE;
    FOR_EACH_LEAF (position, tree, box_distance_f64, &query, (float)(least + 1e-15 * query.base)) {
        FOR_EACH_IN_LEAF (primitive, position, tree, tree->corners) {
            DVec3 closest = closest_on_primitive(&primitive, tree->corners, query.point).at;
            double offset = tree->offsets ? tree->offsets[position] * limits->offset_scale : 0;
            double distance = dvec3_length(dvec3_sub(query.point, closest)) - offset - query.base;
            uint32_t index = primitive_index(&primitive.a);
            if (index != skipped && (distance < least || (distance == least && index < best_index))) {
                least = distance;
                best = position;
                best_index = index;
            }
        }
        if (least + base < limits->enough && best != NO_PRIMITIVE)
            break;
    }
    return best;
}
