/* The frontier of a warp's sites, with one box in each lane. */
#pragma once

#include "kernels/query/nearest/frontier.h"
#include "kernels/query/nearest/project_kernels.h"

/* Halfway between the extremes of the lanes that have a coordinate. */
DEVICE float middle_of(bool has, float coordinate)
{
    const float lift = 1 / SHRINKING; /* which makes it positive */
    return 0.5f *
               (lanes_min_length(has ? coordinate + lift : INFINITY) + lanes_max_length(has ? coordinate + lift : 0)) -
           lift;
}

/* `sides` is room for a word for each lane. */
DEVICE void warp_find_frontier(Frontier *frontier, uint32_t *sides, const Projection *projection, bool has_point,
                               Vec3 point)
{
    const NearestTree *tree = &projection->tree;
    Vec3 centre = vec3(middle_of(has_point, point.x), middle_of(has_point, point.y), middle_of(has_point, point.z));
    float spread = quick_root(lanes_max_length(has_point ? vec3_distance_squared(point, centre) : 0)), radius = 0;
    float nearest = projection->limits.most_squared;
    uint32_t side = 2 * tree->root + own_lane() % 2, count = 0;
    for (uint32_t held = !bvh_is_leaf(tree->root) && __any_sync(ALL_LANES, has_point) ? 2 : 0; held > 0;) {
        bool holds = own_lane() < held;
        Bound bound = ((const Bound *)tree->nodes)[holds ? side : 0];
        nearest = lanes_min_length(min_f(holds ? vec3_distance_squared(centre, bound.centre) : INFINITY, nearest));
        radius = frontier_radius(spread, nearest);
        bool kept = holds && bound_distance_squared(&bound, centre) <= radius * radius;
        uint32_t keeping = __ballot_sync(ALL_LANES, kept), place = lanes_before(keeping);
        float size = kept ? opening_size(&bound) : 0, largest = lanes_max_length(size);
        count = __popc(keeping);
        if (largest == 0 || count > FRONTIER_FULL) {
            if (kept)
                frontier->bounds[place] = bound;
            break;
        }
        bool large = is_opened_now(size, largest);
        uint32_t opening = __ballot_sync(ALL_LANES, large), second = count + lanes_before(opening);
        bool opens = large && second < LANES;
        if (kept)
            sides[place] = opens ? 2 * bound.child : side;
        if (opens)
            sides[second] = 2 * bound.child + 1;
        __syncwarp();
        side = sides[own_lane()];
        held = min(count + __popc(opening), (uint32_t)LANES);
        __syncwarp();
    }
    if (own_lane() == 0) {
        frontier->centre = centre;
        frontier->radius = radius;
        frontier->count = count;
    }
    __syncwarp();
}

/* A bit for each box within the lane's limit. `sites` is room for a site for each lane. */
DEVICE uint32_t warp_near_boxes(const Frontier *frontier, LaneSite *sites, Vec3 point, float limit)
{
    FrontierBox box = frontier_box(frontier, own_lane());
    sites[own_lane()] = frontier_site(frontier, point, limit);
    __syncwarp();
    uint32_t far_sites = 0;
#pragma unroll 8
    for (int i = LANES - 1; i >= 0; i--) {
        LaneSite site = sites[i];
        float to_spare = site.limit - frontier_box_distance_squared(&box, site.point);
        far_sites = __funnelshift_l(float_bits(to_spare), far_sites, 1); /* takes its sign */
    }
    __syncwarp();
    return lanes_transpose(own_lane() < frontier->count ? ~far_sites : 0);
}
