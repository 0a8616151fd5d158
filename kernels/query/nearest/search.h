/* Finding the nearest primitive: quickly in float32, or in float64 where that is not enough. */
#pragma once

#include "kernels/query/nearest/distance.h"
#include "kernels/query/nearest/foot.h"

#define FOUND_NOTHING UINT32_MAX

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
    uint32_t position, index;
    float squared;
} Found;

DEVICE Found found_nothing(float squared)
{
    Found nothing = {FOUND_NOTHING, FOUND_NOTHING, squared};
    return nothing;
}

/* The least is the answer: the nearest, and of those the lowest index. */
DEVICE uint64_t found_rank(Found found)
{
    return (uint64_t)float_bits(found.squared) << 32 | found.index;
}

/* What a neighbouring site found is nearly as good for this one, and halves the boxes that the search opens.
 * `skipped` is the index of a point that may not be found, or FOUND_NOTHING. */
DEVICE Found found_from_hint(const NearestTree *tree, int corners, uint32_t hint, Vec3 point,
                             const SearchLimits *limits, uint32_t skipped)
{
    if (hint < tree->count) {
        Primitive primitive = primitive_load(tree, hint, corners);
        Found found = {hint, primitive_index(&primitive.a), primitive_distance_squared(&primitive, corners, point)};
        if (found.squared <= limits->most_squared && found.index != skipped)
            return found;
    }
    return found_nothing(limits->most_squared);
}

/* Where one descent from a reference leads, or FOUND_NOTHING. A large box is near to much that it holds nothing near
 * to, so its centre counts too. */
DEVICE uint32_t hint_by_descent(const NearestTree *tree, uint32_t next, Vec3 point, const SearchLimits *limits)
{
    while (!bvh_is_leaf(next)) {
        NearestNode node = tree->nodes[next];
        float to_box[2], doubt[2];
        UNROLL
        for (int side = 0; side < 2; side++) {
            to_box[side] = bound_distance_squared(&node.sides[side], point);
            doubt[side] = to_box[side] + vec3_distance_squared(point, node.sides[side].centre);
        }
        if (min_f(to_box[0], to_box[1]) > limits->most_squared)
            return FOUND_NOTHING;
        next = doubt[1] < doubt[0] ? node.sides[1].child : node.sides[0].child;
    }
    return next & ~BVH_LEAF;
}

/* Boxes beyond this need not be opened. */
DEVICE float limit_after(Found best, const SearchLimits *limits)
{
    return best.squared < limits->enough_squared && best.index != FOUND_NOTHING ? -1 : limit_for(best.squared);
}

/* The quick search packs a position and a lane into 32 bits. */
enum { QUICK_POSITION_BITS = 27 };

/* From far away, float32 sees a wide patch as equally near, and would both try all of it and pick at random. */
DEVICE bool needs_exact_search(const NearestTree *tree, Vec3 point)
{
    return tree->offsets || tree->count > 1u << QUICK_POSITION_BITS || !(vec3_dot(point, point) < 64);
}

/* Distances are measured less the point's own from the origin, so that they still differ as floats. */
typedef struct {
    DVec3 point;
    double base, offset_scale;
    const uint32_t *most_offsets;
} ExactQuery;

DEVICE float measure_exactly(const Bound *bound, uint32_t side, const void *untyped)
{
    const ExactQuery *query = (const ExactQuery *)untyped;
    double offset = query->most_offsets ? float_from_ordered(query->most_offsets[side]) * query->offset_scale : 0;
    return (float)(bound_distance_exact(bound, query->point) - offset - query->base);
}

/* Beyond this, float64 fails as float32 did, and only the direction still matters. */
DEVICE DVec3 within_sight(DVec3 point)
{
    double far = fmax(fabs(point.x), fmax(fabs(point.y), fabs(point.z)));
    return far > 1e8 ? dvec3_scale(point, 1e8 / far) : point;
}

DEVICE double length_of_any_size(DVec3 v)
{
    double squared = dvec3_dot(v, v);
    return squared < INFINITY ? sqrt(squared) : 0x1p600 * dvec3_length(dvec3_scale(v, 0x1p-600));
}

/* Gives the position of the primitive, or FOUND_NOTHING. */
DEVICE uint32_t search_exactly(const NearestTree *tree, DVec3 point, const SearchLimits *limits, uint32_t skipped)
{
    ExactQuery query = {within_sight(point), 0, limits->offset_scale, tree->most_offsets};
    query.base = dvec3_length(query.point);
    double base = length_of_any_size(point), least = limits->most - base;
    uint32_t best = FOUND_NOTHING, best_index = FOUND_NOTHING;
    WALK(walk, tree);
    for (uint32_t position;
         walk_next(&walk, measure_exactly, &query, (float)(least + 1e-15 * query.base), &position);) {
        FOR_EACH_IN_LEAF (primitive, position, tree, tree->corners) {
            DVec3 foot = primitive_foot(&primitive, tree->corners, query.point).at;
            double offset = tree->offsets ? tree->offsets[position] * limits->offset_scale : 0;
            double measure = dvec3_length(dvec3_sub(query.point, foot)) - offset - query.base;
            uint32_t index = primitive_index(&primitive.a);
            if (index != skipped && (measure < least || (measure == least && index < best_index))) {
                least = measure;
                best = position;
                best_index = index;
            }
        }
        if (least + base < limits->enough && best != FOUND_NOTHING)
            break;
    }
    return best;
}
