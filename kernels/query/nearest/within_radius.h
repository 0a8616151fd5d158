/* The primitives within a radius of a point, found by one thread. The order is the same on every run.
 *
 *     FOR_EACH_WITHIN_RADIUS (neighbor, position, tree, 1, centre, radius * radius)
 *         sum = vec3_add(sum, neighbor.a.at);
 *
 * `centre` must be an lvalue. For another shape, such as a long cylinder, give FOR_EACH_LEAF a BoxDistance for it. */
#pragma once

#include "kernels/query/nearest/primitive.h"
#include "kernels/query/nearest/traversal.h"

/* The leaves that may hold such primitives, for a caller that works a leaf at a time. */
#define FOR_EACH_LEAF_WITHIN_RADIUS(position, tree, centre, radius_squared) \
    FOR_EACH_LEAF (position, tree, squared_distance_to_box, &(centre), pruning_limit(radius_squared))

/* `break` leaves only the present leaf. */
#define FOR_EACH_WITHIN_RADIUS(primitive, position, tree, corners, centre, radius_squared) \
    FOR_EACH_LEAF_WITHIN_RADIUS (position, tree, centre, radius_squared)                   \
        FOR_EACH_IN_LEAF (primitive, position, tree, corners)                              \
            if (primitive_distance_squared(&primitive, corners, centre) <= (radius_squared))
