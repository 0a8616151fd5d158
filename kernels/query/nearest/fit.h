/* Fitting one oriented box. A sample of its primitives' corners chooses the axes. */
#pragma once

#include "kernels/math/box.h"
#include "kernels/query/nearest/axes.h"
#include "kernels/query/nearest/tree_kernels.h"

enum { TURNS = 4 };

/* In one load: left to itself, nvcc makes two of it. */
DEVICE Vec3 corner_position(const Corner *corner)
{
#ifdef __CUDA_ARCH__
    float4 whole = __ldg((const float4 *)corner);
    return vec3(whole.x, whole.y, whole.z);
#else
    return corner->at;
#endif
}

typedef struct {
    const Corner *corners;
    uint32_t count, stride;
    Vec3 origin;
} Sample;

DEVICE Sample sample_of(const NearestTree *tree, Side side, uint32_t most)
{
    uint64_t corners = (uint64_t)side.count * tree->corners;
    uint32_t stride = (uint32_t)((corners + most - 1) / most);
    stride += tree->corners > 1 && stride % tree->corners == 0; /* or it would meet the same corner of each */
    const Corner *first = tree_primitive(tree, side.first);
    Sample sample = {first, (uint32_t)((corners - 1) / stride + 1), stride, first->at};
    return sample;
}

DEVICE Vec3 sample_point(const Sample *sample, uint32_t i)
{
    return vec3_sub(corner_position(&sample->corners[(size_t)i * sample->stride]), sample->origin);
}

/* A square patch has no principal direction in its plane, so a few turns about z are tried. */
DEVICE Triad turn_to_fit(const Sample *sample, Triad axes)
{
    const float cosines[TURNS] = {1, 0.92387953f, 0.70710678f, 0.38268343f};
    const float sines[TURNS] = {0, 0.38268343f, 0.70710678f, 0.92387953f};
    float low[2][TURNS] = {{0}}, high[2][TURNS] = {{0}};
    for (uint32_t i = 1; i < sample->count; i++) {
        Vec3 point = sample_point(sample, i);
        float x = vec3_dot(point, axes.x), y = vec3_dot(point, axes.y);
        UNROLL
        for (int turn = 0; turn < TURNS; turn++) {
            float along = fmaf(x, cosines[turn], y * sines[turn]), across = fmaf(y, cosines[turn], -x * sines[turn]);
            low[0][turn] = min_f(low[0][turn], along);
            high[0][turn] = max_f(high[0][turn], along);
            low[1][turn] = min_f(low[1][turn], across);
            high[1][turn] = max_f(high[1][turn], across);
        }
    }
    float least = INFINITY, cosine = 1, sine = 0;
    UNROLL
    for (int turn = 0; turn < TURNS; turn++) {
        float area = (high[0][turn] - low[0][turn]) * (high[1][turn] - low[1][turn]);
        cosine = area < least ? cosines[turn] : cosine;
        sine = area < least ? sines[turn] : sine;
        least = min_f(area, least);
    }
    Triad turned = {vec3_add_scaled(vec3_scale(axes.x, cosine), axes.y, sine),
                    vec3_add_scaled(vec3_scale(axes.y, cosine), axes.x, -sine), axes.z};
    return turned;
}

DEVICE Vec3 cycled(Vec3 v, int by)
{
    return by == 0 ? v : by == 1 ? vec3(v.y, v.z, v.x) : vec3(v.z, v.x, v.y);
}

/* Of the 24 rotations that give the same box, this is nearly the least. A small one is stored most precisely, and one
 * about a world axis keeps that axis exactly. */
DEVICE Vec3 least_rotation(Triad axes)
{
    Vec3 lean = vec3_abs(axes.z);
    int by = lean.z >= max_f(lean.x, lean.y) ? 0 : lean.x >= lean.y ? 1 : 2;
    Vec3 z = cycled(axes.z, by), first = cycled(axes.x, by), second = cycled(axes.y, by);
    Vec3 x = fabsf(first.x) >= fabsf(second.x) ? first : second;
    x = vec3_scale(x, copysignf(1, x.x));
    z = vec3_scale(z, copysignf(1, z.z));
    Vec3 y = vec3_cross(z, x);
    return cycled(vec3_scale(vec3(z.y - y.z, x.z - z.x, y.x - x.y), 1 / (1 + x.x + y.y + z.z)), (3 - by) % 3);
}

/* A box with its final axes, no size, and a corner of its contents as its centre. */
DEVICE Bound orient_bound(const NearestTree *tree, Side side, uint32_t sample_size)
{
    Sample sample = sample_of(tree, side, sample_size);
    Moments moments;
    memset(&moments, 0, sizeof moments);
    for (uint32_t i = 0; i < sample.count; i++)
        moments_add(&moments, sample_point(&sample, i));
    Vec3 gibbs = least_rotation(turn_to_fit(&sample, principal_axes(moments_spread(&moments), 2)));

    Bound bound = {sample.origin, 0, {0, 0, 0}, side.child};
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        bound.packed[axis] = (float_bits(vec3_at(gibbs, axis)) + 0x8000u) >> 16;
    gibbs = bound_gibbs(&bound);
    bound.gain = 2 / (1 + vec3_dot(gibbs, gibbs));
    return bound;
}

/* What a box must hold, along its axes and from its first centre. */
DEVICE Box primitives_within(const Bound *bound, const NearestTree *tree, Side side)
{
    const Corner *corners = tree_primitive(tree, side.first);
    Box box = box_empty();
    for (size_t i = 0; i < (size_t)side.count * tree->corners; i++)
        box = box_with(box, bound_turn_in(bound, vec3_sub(corner_position(&corners[i]), bound->centre)));
    return box;
}

DEVICE Box part_within(const Bound *bound, const Bound *part)
{
    Vec3 centre = bound_turn_in(bound, vec3_sub(part->centre, bound->centre));
    Vec3 reach = vec3(bound_reach(part, bound_turn_out(bound, vec3(1, 0, 0))),
                      bound_reach(part, bound_turn_out(bound, vec3(0, 1, 0))),
                      bound_reach(part, bound_turn_out(bound, vec3(0, 0, 1))));
    Box box = {vec3_sub(centre, reach), vec3_add(centre, reach)};
    return box;
}

/* The padding covers the rounding here, and that of the distances to what is inside. */
DEVICE void size_bound(Bound *bound, Box box)
{
    Vec3 origin = bound->centre;
    bound->centre = vec3_add(origin, bound_turn_out(bound, box_centre(box)));
    Vec3 middle = bound_turn_in(bound, vec3_sub(bound->centre, origin));
    Vec3 half = vec3_max(vec3_sub(box.high, middle), vec3_sub(middle, box.low));
    float padding = 2e-6f * (half.x + half.y + half.z);
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        bound->packed[axis] |=
            (float_bits(vec3_at(half, axis) + padding) + 0xffffu - bound->packed[axis]) & 0xffff0000u;
}
