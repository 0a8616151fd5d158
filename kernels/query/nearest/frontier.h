/* A stretch of sorted sites lies close together, so the top of the tree is searched once for all of them. That leaves
 * the few boxes that reach into a ball around the sites: their frontier. It is found by opening the largest boxes while
 * there is room for what is inside. */
#pragma once

#include "kernels/query/nearest/project_kernels.h"

typedef struct {
    Bound bounds[LANES];
    Vec3 centre;
    float radius;
    uint32_t count;
} Frontier;

enum { FRONTIER_FULL = LANES - LANES / 8 }; /* beyond which a further step would open too few boxes to pay */

/* On the CPU; a GPU has warp_frontier.h. */
void frontier_find(Frontier *frontier, const Projection *projection, const Vec3 *points, int count);

/* A guess, from how far the sites lie from the centre, and how far the centre of the nearest box does. */
DEVICE float frontier_radius(float spread, float nearest_squared)
{
    return fmaf(1.7f, spread, quick_root(nearest_squared));
}

/* 0 for a box that cannot be opened. */
DEVICE float opening_size(const Bound *bound)
{
    return bvh_is_leaf(bound->child) ? 0 : vec3_dot(bound_half_size(bound), bound_half_size(bound));
}

DEVICE bool is_opened_now(float size, float largest)
{
    return size > 0 && size >= 0.36f * largest;
}

/* Whether all that lies within the limit of a point is in the frontier's boxes. If not, it must start from the root. */
DEVICE bool frontier_serves(const Frontier *frontier, Vec3 point, float limit)
{
    float reach = quick_root(vec3_distance_squared(point, frontier->centre)) + quick_root(limit);
    return 1.0001f * reach < frontier->radius;
}

/* A hint for a site that has no neighbour to ask, by way of the box whose centre is nearest. */
DEVICE uint32_t frontier_hint(const Frontier *frontier, const Projection *projection, Vec3 point)
{
    uint32_t least = UINT32_MAX;
    for (uint32_t i = 0; i < frontier->count; i++) {
        uint32_t rank = (float_bits(vec3_distance_squared(point, frontier->bounds[i].centre)) & ~(LANES - 1u)) | i;
        least = rank < least ? rank : least;
    }
    uint32_t start = frontier->count > 0 ? frontier->bounds[least % LANES].child : projection->tree.root;
    return hint_by_descent(&projection->tree, start, point, &projection->limits);
}

/* A box that many sites are held against, with its rotation as a matrix. It is shrunk, and so are the sites, which are
 * taken from the frontier's centre. */
typedef struct {
    Vec3 x, y, z, origin, half;
} FrontierBox;

DEVICE FrontierBox frontier_box(const Frontier *frontier, uint32_t index)
{
    Bound bound = frontier->bounds[index];
    float padding = 4e-6f * frontier->radius; /* for the rounding of lengths up to that */
    FrontierBox box = {bound_turn_in(&bound, vec3(1, 0, 0)), bound_turn_in(&bound, vec3(0, 1, 0)),
                       bound_turn_in(&bound, vec3(0, 0, 1)),
                       vec3_scale(bound_turn_in(&bound, vec3_sub(frontier->centre, bound.centre)), SHRINKING),
                       vec3_scale(vec3_add(bound_half_size(&bound), vec3(padding, padding, padding)), SHRINKING)};
    return box;
}

DEVICE LaneSite frontier_site(const Frontier *frontier, Vec3 point, float limit)
{
    LaneSite site = {vec3_scale(vec3_sub(point, frontier->centre), SHRINKING), limit * (SHRINKING * SHRINKING)};
    return site;
}

DEVICE float frontier_box_distance_squared(const FrontierBox *box, Vec3 point)
{
    Vec3 within = vec3_add_scaled(box->origin, box->x, point.x);
    within = vec3_add_scaled(vec3_add_scaled(within, box->y, point.y), box->z, point.z);
    return shrunk_gaps_squared(vec3_sub(vec3_abs(within), box->half));
}
