/* An oriented box in 32 bytes. It hugs a tilted patch of surface, so a distant query opens only the few
 * boxes right below it, where boxes along the axes would all seem about equally near. */
#pragma once

#include "kernels/math/vec3.h"

/* The rotation is a Gibbs vector g, the axis times tan(angle / 2): any g is exactly a rotation, however coarsely it is
 * stored. Each of `packed` has one axis's half size above its g, both as bfloat16. The size is read with those low bits
 * still on it, which only adds to it. */
typedef struct {
    Vec3 centre;
    float gain; /* 2 / (1 + g·g) */
    uint32_t packed[3];
    uint32_t child; /* what is inside: a node's index, or BVH_LEAF | the position of a leaf's first primitive */
} __attribute__((aligned(16))) Bound;

DEVICE Vec3 bound_gibbs(const Bound *bound)
{
    return vec3(float_from_bits(bound->packed[0] << 16), float_from_bits(bound->packed[1] << 16),
                float_from_bits(bound->packed[2] << 16));
}

DEVICE Vec3 bound_half_size(const Bound *bound)
{
    return vec3(float_from_bits(bound->packed[0]), float_from_bits(bound->packed[1]),
                float_from_bits(bound->packed[2]));
}

/* sum + a × b */
DEVICE Vec3 add_cross(Vec3 sum, Vec3 a, Vec3 b)
{
    return vec3(fmaf(a.y, b.z, fmaf(-a.z, b.y, sum.x)), fmaf(a.z, b.x, fmaf(-a.x, b.z, sum.y)),
                fmaf(a.x, b.y, fmaf(-a.y, b.x, sum.z)));
}

DEVICE Vec3 gibbs_rotate(Vec3 gibbs, float gain, Vec3 v)
{
    Vec3 turn = add_cross(vec3(-0.0f, -0.0f, -0.0f), gibbs, v);
    return vec3_add_scaled(v, add_cross(turn, gibbs, turn), gain);
}

/* A vector along the box's own axes, and back. */
DEVICE Vec3 bound_turn_in(const Bound *bound, Vec3 v)
{
    return gibbs_rotate(bound_gibbs(bound), bound->gain, v);
}

DEVICE Vec3 bound_turn_out(const Bound *bound, Vec3 v)
{
    return gibbs_rotate(vec3_scale(bound_gibbs(bound), -1), bound->gain, v);
}

DEVICE Vec3 vec3_abs(Vec3 v)
{
    return vec3(fabsf(v.x), fabsf(v.y), fabsf(v.z));
}

DEVICE float vec3_distance_squared(Vec3 a, Vec3 b)
{
    return vec3_dot(vec3_sub(a, b), vec3_sub(a, b));
}

/* How far the box reaches from its centre along a unit direction. */
DEVICE float bound_reach(const Bound *bound, Vec3 direction)
{
    return vec3_dot(vec3_abs(bound_turn_in(bound, direction)), bound_half_size(bound));
}

DEVICE float bound_distance_squared(const Bound *bound, Vec3 point)
{
    Vec3 within = vec3_abs(bound_turn_in(bound, vec3_sub(point, bound->centre)));
    Vec3 beyond = vec3_max(vec3_sub(within, bound_half_size(bound)), vec3(0, 0, 0));
    return vec3_dot(beyond, beyond);
}

/* Lengths that are scaled by this stay below 1 in the quick search, and a GPU clamps to [0, 1] for nothing. */
#define SHRINKING 0.0625f

DEVICE float shrunk_gaps_squared(Vec3 gaps)
{
#ifdef __CUDA_ARCH__
    gaps = vec3(__saturatef(gaps.x), __saturatef(gaps.y), __saturatef(gaps.z));
#else
    gaps = vec3_max(gaps, vec3(0, 0, 0));
#endif
    return vec3_dot(gaps, gaps);
}

/* From a shrunk point, and shrunk itself. */
DEVICE float bound_shrunk_distance_squared(const Bound *bound, Vec3 point)
{
    Vec3 within = vec3_abs(bound_turn_in(bound, vec3_add_scaled(point, bound->centre, -SHRINKING)));
    return shrunk_gaps_squared(vec3_add_scaled(within, bound_half_size(bound), -SHRINKING));
}

DEVICE DVec3 gibbs_rotate_exactly(DVec3 gibbs, DVec3 v)
{
    DVec3 turn = dvec3_cross(gibbs, v);
    return dvec3_add_scaled(v, dvec3_add(turn, dvec3_cross(gibbs, turn)), 2 / (1 + dvec3_dot(gibbs, gibbs)));
}

DEVICE double bound_distance_exact(const Bound *bound, DVec3 point)
{
    DVec3 v = gibbs_rotate_exactly(dvec3_from(bound_gibbs(bound)), dvec3_sub(point, dvec3_from(bound->centre)));
    DVec3 beyond = dvec3_sub(dvec3(fabs(v.x), fabs(v.y), fabs(v.z)), dvec3_from(bound_half_size(bound)));
    return dvec3_length(dvec3_max(beyond, dvec3(0, 0, 0)));
}
