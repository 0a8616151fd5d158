/* Which of a warp's 32 parallel rays may meet a box, found by one lane in a few look-ups. For .cu files only.
 *
 * A ray misses a box just if one of six axes separates them: the three along which the box may lie behind its origin,
 * and the three across both the ray and an edge of the box (Eisemann et al. 2007). Along each, the rays are sorted
 * into 32 bins, and lane k keeps the set of those up to bin k. Every rounding errs towards meeting. */
#pragma once

#include "kernels/math/quick.h"
#include "kernels/math/warp.h"
#include "kernels/query/ray/node_test.h"

/* A key's place is key × scale + offset. The rays' places lie between those of bin 0, at 0, and bin 31, at 1. */
typedef struct {
    float scale, upper_offset, lower_offset;
    uint32_t up_to_bin;
} Bins;

#define BIN_WIDTH (1.0f / (LANES - 1))

/* Adds too little to matter. A value that is the same in all lanes goes to a register that they share, and is copied
 * out of it in every round, since an instruction can read only one of those. */
DEVICE float in_own_register(float value)
{
    return fmaf((float)own_lane(), 0x1p-100f, value);
}

/* In its low five bits, which are all that a shuffle reads. */
DEVICE int bin_at(float place)
{
    return (int)float_bits(fmaf(__saturatef(place), LANES - 1, 0x1p23f));
}

/* Keys are within ±8, and count as equal if they are less than `slack` apart. */
DEVICE Bins bins_of(float key, bool counts, float slack)
{
    const float to_positive = 16, margin = 0x1p-19f;
    uint32_t ordered = float_bits(key + to_positive);
    float low = float_from_bits(lanes_min(counts ? ordered : UINT32_MAX)) - to_positive - margin;
    float high = float_from_bits(lanes_max(counts ? ordered : 0)) - to_positive + margin;
    float scale = (1 - 1.5f * BIN_WIDTH) * quick_inverse(high - low), offset = fmaf(-low, scale, BIN_WIDTH);
    int bin = bin_at(fmaf(key, scale, offset));
    Bins bins = {scale, fmaf(slack, scale, offset), fmaf(-slack, scale, offset - BIN_WIDTH), ALL_LANES};
    UNROLL
    for (int bit = 1; bit < LANES; bit *= 2) {
        uint32_t without = __ballot_sync(ALL_LANES, !(bin & bit)), own = own_lane() & bit ? ALL_LANES : 0;
        bins.up_to_bin = (bins.up_to_bin & without) | (own & (bins.up_to_bin | without));
    }
    return bins;
}

DEVICE uint32_t rays_up_to(const Bins *bins, float place)
{
    return __shfl_sync(ALL_LANES, bins->up_to_bin, bin_at(place));
}

typedef struct {
    Bins along[3];  /* by the eyes' coordinates, for any direction */
    Bins across[3]; /* by first × coordinate k + second × coordinate k + 1 */
    float first[3], second[3];
} Sieve;

/* An eye that counts is within two radii of the tree's centre. */
DEVICE void sieve_place(Sieve *sieve, Vec3 eye, bool counts)
{
    float slack = float_from_bits(lanes_max(counts ? float_bits(box_slack(eye)) : 0));
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        sieve->along[axis] = bins_of(vec3_at(eye, axis), counts, slack);
        sieve->along[axis].scale = in_own_register(sieve->along[axis].scale);
    }
}

DEVICE void sieve_aim(Sieve *sieve, Vec3 eye, bool counts, Vec3 direction)
{
    const float slack = 0x1p-16f; /* twice the greatest box_slack */
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        int next = (axis + 1) % 3;
        float own = vec3_at(direction, axis), other = vec3_at(direction, next);
        float first = copysignf(other, own), second = -copysignf(own, other);
        sieve->across[axis] = bins_of(fmaf(first, vec3_at(eye, axis), second * vec3_at(eye, next)), counts, slack);
        sieve->first[axis] = in_own_register(first * sieve->across[axis].scale);
        sieve->second[axis] = in_own_register(second * sieve->across[axis].scale);
    }
}

DEVICE uint32_t eyes_not_above(const Bins *bins, float coordinate)
{
    return rays_up_to(bins, fmaf(coordinate, bins->scale, bins->upper_offset));
}

DEVICE uint32_t eyes_not_below(const Bins *bins, float coordinate)
{
    return ~rays_up_to(bins, fmaf(coordinate, bins->scale, bins->lower_offset));
}

typedef struct {
    float low[3], high[3];
    int32_t reference;
} Child;

/* The high corner is in the other half of the cache line. */
DEVICE Child child_load(const BeamCorner *low_corner)
{
    const float4 low = __ldg((const float4 *)low_corner);
    const float4 high = __ldg((const float4 *)((uintptr_t)low_corner ^ sizeof(BeamCorners)));
    return {{low.x, low.y, low.z}, {high.x, high.y, high.z}, (int32_t)float_bits(low.w)};
}

/* The eyes in or beside its box; none, if it is absent. */
DEVICE uint32_t sieve_eyes(const Sieve *sieve, const Child *child)
{
    uint32_t eyes = ALL_LANES;
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        eyes &= eyes_not_below(&sieve->along[axis], child->low[axis]) &
                eyes_not_above(&sieve->along[axis], child->high[axis]);
    return eyes;
}

/* A bit for each axis along which a direction descends. */
DEVICE int octant_of(Vec3 direction)
{
    return (int)(float_bits(direction.x) >> 31 | float_bits(direction.y) >> 31 << 1 |
                 float_bits(direction.z) >> 31 << 2);
}

/* The rays that may meet its box, less those of `spared` that are among sieve_eyes. */
DEVICE uint32_t sieve_rays(const Sieve *sieve, int octant, const Child *child, uint32_t spared)
{
    uint32_t rays = ALL_LANES;
    float near[3], far[3];
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        bool descends = octant >> axis & 1;
        near[axis] = descends ? child->high[axis] : child->low[axis];
        far[axis] = descends ? child->low[axis] : child->high[axis];
        uint32_t past_low = eyes_not_below(&sieve->along[axis], child->low[axis]);
        uint32_t before_high = eyes_not_above(&sieve->along[axis], child->high[axis]);
        rays &= descends ? past_low : before_high;
        spared &= past_low & before_high;
    }
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        const Bins *bins = &sieve->across[axis];
        int next = (axis + 1) % 3;
        float first = sieve->first[axis], second = sieve->second[axis];
        rays &= rays_up_to(bins, fmaf(first, far[axis], fmaf(second, near[next], bins->upper_offset))) &
                ~rays_up_to(bins, fmaf(first, near[axis], fmaf(second, far[next], bins->lower_offset)));
    }
    return rays & ~spared;
}

/* The rays that may get as far as its box, when they end at their eye + `travel`. */
DEVICE uint32_t sieve_ends(const Sieve *sieve, int octant, const Child *child, Vec3 travel)
{
    uint32_t rays = ALL_LANES;
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        const Bins *bins = &sieve->along[axis];
        rays &= octant >> axis & 1 ? eyes_not_above(bins, child->high[axis] - vec3_at(travel, axis))
                                   : eyes_not_below(bins, child->low[axis] - vec3_at(travel, axis));
    }
    return rays;
}
