/* Winding numbers of any triangle soup (Barill et al. 2018). Each node of the BVH has a Taylor expansion of its
 * triangles' solid angle, to second order. The traversal takes the expansion of a node that is more than `beta` of its
 * radii away, and opens the others, down to the exact solid angles of single triangles. */
#pragma once

#include "kernels/query/winding/solid.h"

/* The integrals, over a cluster's surface, of (n·r), (y·r)(n·r) and (y·r)²(n·r), as polynomials in r; n is the normal
 * and y the position from `centre`. The expansion needs no other moments. */
typedef struct {
    Vec3 centre;
    float radius;
    Vec3 linear;
    float area;
    float quadratic[6]; /* xx, xy, xz, yy, yz, zz */
    float cubic[10];    /* xxx, xxy, xxz, xyy, xyz, xzz, yyy, yyz, yzz, zzz */
} __attribute__((aligned(16))) Dipole;

typedef struct {
    BvhPass pass;
    Solid solid;
    Dipole *dipoles; /* of each node */
} DipolesArgs;
KERNEL_DECLARE(dipoles_join, DipolesArgs);

enum { DIPOLE_LEAF_TRIANGLES = 3 };

/* Half the solid angle of a cluster whose centre is at `offset` from the site. */
DEVICE float dipole_half_angle(const Dipole *dipole, Vec3 offset, float distance_squared)
{
    const float *q = dipole->quadratic, *c = dipole->cubic;
    float inverse = 1 / sqrtf(distance_squared);
    Vec3 r = vec3_scale(offset, inverse);
    float xx = r.x * r.x, yy = r.y * r.y, zz = r.z * r.z;
    float quadratic = r.x * (q[0] * r.x + q[1] * r.y + q[2] * r.z) + r.y * (q[3] * r.y + q[4] * r.z) + q[5] * zz;
    float cubic = r.x * (c[0] * xx + c[3] * yy + c[5] * zz + c[4] * r.y * r.z) +
                  r.y * (c[1] * xx + c[6] * yy + c[8] * zz) + r.z * (c[2] * xx + c[7] * yy + c[9] * zz);
    Vec3 half_laplacian = vec3(3 * c[0] + c[3] + c[5], c[1] + 3 * c[6] + c[8], c[2] + c[7] + 3 * c[9]);
    float first = q[0] + q[3] + q[5] - 3 * quadratic, second = 7.5f * cubic - 1.5f * vec3_dot(half_laplacian, r);
    return 0.5f * ((second * inverse + first) * inverse + vec3_dot(dipole->linear, r)) * inverse * inverse;
}

/* Van Oosterom and Strackee 1983. It is 0 for a site within `tolerance` of the plane: the mean of the two sides. */
DEVICE float triangle_half_angle(const SolidTriangle *triangle, Vec3 site, float tolerance)
{
    Vec3 a = vec3_sub(triangle->a, site), b = vec3_sub(triangle->b, site), c = vec3_sub(triangle->c, site);
    Vec3 normal = vec3_cross(vec3_sub(triangle->b, triangle->a), vec3_sub(triangle->c, triangle->a));
    float volume = vec3_dot(normal, a), to_a = vec3_length(a), to_b = vec3_length(b), to_c = vec3_length(c);
    if (volume == 0 || (tolerance > 0 && fabsf(volume) <= tolerance * vec3_length(normal)))
        return 0;
    float run = to_a * to_b * to_c + vec3_dot(a, b) * to_c + vec3_dot(b, c) * to_a + vec3_dot(c, a) * to_b;
    return (float)triangle->weight * copysignf(half_angle(fabsf(volume), run), volume);
}

DEVICE float winding_by_dipoles(const Solid *solid, const Dipole *dipoles, Vec3 site, float beta, float tolerance)
{
    uint32_t stack[BVH_MOST_DEPTH + 1];
    stack[0] = solid->bvh.root;
    double sum = 0;
    for (int pending = solid->bvh.count > 0; pending > 0;) {
        uint32_t reference = stack[--pending], first = reference & ~BVH_LEAF, count = 1;
        if (!bvh_is_leaf(reference)) {
            const Dipole *dipole = &dipoles[reference];
            Vec3 offset = vec3_sub(dipole->centre, site);
            float distance_squared = vec3_dot(offset, offset), reach = beta * dipole->radius;
            if (distance_squared > reach * reach) {
                sum += dipole_half_angle(dipole, offset, distance_squared);
                continue;
            }
            BvhNode node = solid->bvh.nodes[reference];
            if (node.count > DIPOLE_LEAF_TRIANGLES) {
                stack[pending++] = node.right;
                stack[pending++] = node.left;
                continue;
            }
            first = node.first;
            count = node.count;
        }
        for (uint32_t i = 0; i < count; i++)
            sum += triangle_half_angle(&solid->triangles[first + i], site, tolerance);
    }
    return (float)sum * WINDING_PER_HALF_ANGLE;
}
