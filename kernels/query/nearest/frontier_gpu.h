/* The top of the tree, searched once for all the sites of a warp. They lie close together, so each would otherwise
 * repeat the same steps from the root.
 *
 * The frontier is a cut through the tree: up to 32 boxes, one for each lane, which hold every primitive within a ball
 * around the sites. It starts as the root's children. Each round drops the boxes that lie outside the ball, and
 * replaces the largest by their children. A site then starts from the boxes within its own limit. The ball's radius is
 * only a guess, so a site whose limit reaches outside the ball starts from the root. */
#pragma once

#include "kernels/math/warp.h"
#include "kernels/query/nearest/nearest.h"

/* A GPU clamps to [0, 1] at no cost, whereas max(x, 0) takes an instruction. So box tests work on lengths that are
 * scaled by this power of two, which keeps them below 1. */
#define CLAMP_SCALE 0.0625f

DEVICE float clamped_length_squared(Vec3 gaps)
{
    gaps = vec3(__saturatef(gaps.x), __saturatef(gaps.y), __saturatef(gaps.z));
    return vec3_dot(gaps, gaps);
}

typedef struct {
    Obb boxes[LANES];
    Vec3 centre;
    float radius;
    uint32_t count;
} Frontier;

enum { FRONTIER_FULL = LANES - LANES / 8 }; /* beyond which a further step would open too few boxes to pay */

/* Halfway between the extremes of the lanes that have a coordinate. */
DEVICE float middle_of(bool has, float coordinate)
{
    const float lift = 1 / CLAMP_SCALE; /* which makes it positive */
    return 0.5f *
               (lanes_min_length(has ? coordinate + lift : INFINITY) + lanes_max_length(has ? coordinate + lift : 0)) -
           lift;
}

/* Every lane must call this. A box's number is 2 × its node's index + 0 or 1, and `numbers` is scratch for 32. */
DEVICE void frontier_find(Frontier *frontier, uint32_t *numbers, const NearestQuery *query, bool has_point, Vec3 point)
{
    const NearestTree *tree = &query->tree;
    Vec3 centre = vec3(middle_of(has_point, point.x), middle_of(has_point, point.y), middle_of(has_point, point.z));
    float spread = quick_root(lanes_max_length(has_point ? vec3_distance_squared(point, centre) : 0)), radius = 0;
    float nearest = query->limits.most_squared;
    uint32_t number = 2 * tree->root + own_lane() % 2, count = 0;
    for (uint32_t held = !bvh_is_leaf(tree->root) && __any_sync(ALL_LANES, has_point) ? 2 : 0; held > 0;) {
        bool holds = own_lane() < held;
        Obb obb = ((const Obb *)tree->nodes)[holds ? number : 0];
        nearest = lanes_min_length(min_f(holds ? vec3_distance_squared(centre, obb.centre) : INFINITY, nearest));
        radius = fmaf(1.7f, spread, quick_root(nearest));
        bool kept = holds && obb_distance_squared(&obb, centre) <= radius * radius;
        uint32_t keeping = __ballot_sync(ALL_LANES, kept), place = lanes_before(keeping);
        float size = kept && !bvh_is_leaf(obb.child) ? vec3_dot(obb_half_size(&obb), obb_half_size(&obb)) : 0;
        float largest = lanes_max_length(size);
        count = __popc(keeping);
        if (largest == 0 || count > FRONTIER_FULL) {
            if (kept)
                frontier->boxes[place] = obb;
            break;
        }
        /* An opened box gives its place to its left child, and the right one goes to the end. */
        bool large = size > 0 && size >= 0.36f * largest;
        uint32_t opening = __ballot_sync(ALL_LANES, large), second = count + lanes_before(opening);
        bool opens = large && second < LANES;
        if (kept)
            numbers[place] = opens ? 2 * obb.child : number;
        if (opens)
            numbers[second] = 2 * obb.child + 1;
        __syncwarp();
        number = numbers[own_lane()];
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

/* Whether everything within the point's limit lies inside the frontier's ball. */
DEVICE bool frontier_covers(const Frontier *frontier, Vec3 point, float limit)
{
    float reach = quick_root(vec3_distance_squared(point, frontier->centre)) + quick_root(limit);
    return 1.0001f * reach < frontier->radius;
}

/* A first guess, by a descent from the box whose centre is nearest. */
DEVICE uint32_t frontier_guess(const Frontier *frontier, const NearestQuery *query, Vec3 point)
{
    uint32_t least = UINT32_MAX;
    for (uint32_t i = 0; i < frontier->count; i++) {
        uint32_t rank = (float_bits(vec3_distance_squared(point, frontier->boxes[i].centre)) & ~(LANES - 1u)) | i;
        least = rank < least ? rank : least;
    }
    uint32_t start = frontier->count > 0 ? frontier->boxes[least % LANES].child : query->tree.root;
    return guess_by_descent(&query->tree, start, point, &query->limits);
}

/* A box that is tested against all 32 sites, so its rotation is expanded to a matrix. It is scaled by CLAMP_SCALE, and
 * takes points relative to the frontier's centre. */
typedef struct {
    Vec3 x, y, z, origin, half;
} FrontierBox;

DEVICE FrontierBox frontier_box(const Frontier *frontier, uint32_t index)
{
    Obb obb = frontier->boxes[index];
    float padding = 4e-6f * frontier->radius; /* for the rounding of lengths up to that */
    FrontierBox box = {obb_to_local(&obb, vec3(1, 0, 0)), obb_to_local(&obb, vec3(0, 1, 0)),
                       obb_to_local(&obb, vec3(0, 0, 1)),
                       vec3_scale(obb_to_local(&obb, vec3_sub(frontier->centre, obb.centre)), CLAMP_SCALE),
                       vec3_scale(vec3_add(obb_half_size(&obb), vec3(padding, padding, padding)), CLAMP_SCALE)};
    return box;
}

DEVICE float frontier_box_distance_squared(const FrontierBox *box, Vec3 point)
{
    Vec3 within = vec3_add_scaled(box->origin, box->x, point.x);
    within = vec3_add_scaled(vec3_add_scaled(within, box->y, point.y), box->z, point.z);
    return clamped_length_squared(vec3_sub(vec3_abs(within), box->half));
}

/* Returns a bit for each box within the lane's limit. Each lane tests its own box against every site, and the 32 × 32
 * bits are then transposed. `sites` is scratch for 32. */
DEVICE uint32_t frontier_near_boxes(const Frontier *frontier, SearchBall *sites, Vec3 point, float limit)
{
    FrontierBox box = frontier_box(frontier, own_lane());
    sites[own_lane()] = {vec3_scale(vec3_sub(point, frontier->centre), CLAMP_SCALE),
                         limit * (CLAMP_SCALE * CLAMP_SCALE)};
    __syncwarp();
    uint32_t far_sites = 0;
#pragma unroll 8
    for (int i = LANES - 1; i >= 0; i--) {
        SearchBall site = sites[i];
        float to_spare = site.limit - frontier_box_distance_squared(&box, site.point);
        far_sites = __funnelshift_l(float_bits(to_spare), far_sites, 1); /* shifts its sign bit in */
    }
    __syncwarp();
    return lanes_transpose(own_lane() < frontier->count ? ~far_sites : 0);
}
