/* An oriented bounding box (OBB) in 32 bytes. It fits a tilted patch of surface tightly, so a distant query opens only
 * the few boxes right below it. Axis-aligned boxes of a slope would all seem about equally near.
 *
 * The rotation is stored as a Gibbs vector g, the axis times tan(angle / 2), because any g is exactly a rotation,
 * however coarsely it is rounded. Each word of `packed` holds two bfloat16 numbers for one axis:
 *
 *     bit 31        16 15         0
 *         | half size |     g     |
 *
 * The half size is read without masking g off, which can only make the box a little larger. */
#pragma once

#include "kernels/math/vec3.h"

typedef struct {
    Vec3 centre;
    float gain; /* 2 / (1 + g·g) */
    uint32_t packed[3];
    uint32_t child; /* what is inside: a node's index, or BVH_LEAF | the position of a leaf's first primitive */
} __attribute__((aligned(16))) Obb;

DEVICE Vec3 obb_gibbs(const Obb *obb)
{
    return vec3(float_from_bits(obb->packed[0] << 16), float_from_bits(obb->packed[1] << 16),
                float_from_bits(obb->packed[2] << 16));
}

DEVICE Vec3 obb_half_size(const Obb *obb)
{
    return vec3(float_from_bits(obb->packed[0]), float_from_bits(obb->packed[1]), float_from_bits(obb->packed[2]));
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

/* Rotates a vector into the box's own axes, and back. */
DEVICE Vec3 obb_to_local(const Obb *obb, Vec3 v)
{
    return gibbs_rotate(obb_gibbs(obb), obb->gain, v);
}

DEVICE Vec3 obb_from_local(const Obb *obb, Vec3 v)
{
    return gibbs_rotate(vec3_scale(obb_gibbs(obb), -1), obb->gain, v);
}

DEVICE Vec3 vec3_abs(Vec3 v)
{
    return vec3(fabsf(v.x), fabsf(v.y), fabsf(v.z));
}

DEVICE float vec3_distance_squared(Vec3 a, Vec3 b)
{
    return vec3_dot(vec3_sub(a, b), vec3_sub(a, b));
}

/* How far the box extends from its centre along a unit direction. */
DEVICE float obb_extent(const Obb *obb, Vec3 direction)
{
    return vec3_dot(vec3_abs(obb_to_local(obb, direction)), obb_half_size(obb));
}

DEVICE float obb_distance_squared(const Obb *obb, Vec3 point)
{
    Vec3 within = vec3_abs(obb_to_local(obb, vec3_sub(point, obb->centre)));
    Vec3 beyond = vec3_max(vec3_sub(within, obb_half_size(obb)), vec3(0, 0, 0));
    return vec3_dot(beyond, beyond);
}

/* Where boxes overlap, a point is often inside several. Its neighbours are more likely in the one whose centre is
 * nearer, and opening that first halves the work. So inside a box this is negative, and the more so the nearer its
 * centre is. Outside, it is the squared distance. */
DEVICE float obb_remoteness(const Obb *obb, Vec3 point)
{
    float outside = obb_distance_squared(obb, point);
    float inside = float_from_bits(0xff000000u - float_bits(vec3_distance_squared(point, obb->centre)));
    return outside > 0 ? outside : inside;
}

DEVICE DVec3 gibbs_rotate_f64(DVec3 gibbs, DVec3 v)
{
    DVec3 turn = dvec3_cross(gibbs, v);
    return dvec3_add_scaled(v, dvec3_add(turn, dvec3_cross(gibbs, turn)), 2 / (1 + dvec3_dot(gibbs, gibbs)));
}

DEVICE double obb_distance_f64(const Obb *obb, DVec3 point)
{
    DVec3 v = gibbs_rotate_f64(dvec3_from(obb_gibbs(obb)), dvec3_sub(point, dvec3_from(obb->centre)));
    DVec3 beyond = dvec3_sub(dvec3(fabs(v.x), fabs(v.y), fabs(v.z)), dvec3_from(obb_half_size(obb)));
    return dvec3_length(dvec3_max(beyond, dvec3(0, 0, 0)));
}
