/* Builds the expansions from the leaves up: a node's is the sum of its children's, moved to their common centre. */
#include "kernels/query/winding/dipoles.h"

/* quadratic += (a·r)(b·r) */
DEVICE void add_linear_product(float quadratic[6], Vec3 a, Vec3 b)
{
    const float terms[6] = {a.x * b.x, a.x * b.y + a.y * b.x, a.x * b.z + a.z * b.x,
                            a.y * b.y, a.y * b.z + a.z * b.y, a.z * b.z};
    UNROLL
    for (int i = 0; i < 6; i++)
        quadratic[i] += terms[i];
}

/* cubic += (a·r) · q */
DEVICE void add_quadratic_product(float cubic[10], Vec3 a, const float q[6])
{
    const float terms[10] = {a.x * q[0],
                             a.x * q[1] + a.y * q[0],
                             a.x * q[2] + a.z * q[0],
                             a.x * q[3] + a.y * q[1],
                             a.x * q[4] + a.y * q[2] + a.z * q[1],
                             a.x * q[5] + a.z * q[2],
                             a.y * q[3],
                             a.y * q[4] + a.z * q[3],
                             a.y * q[5] + a.z * q[4],
                             a.z * q[5]};
    UNROLL
    for (int i = 0; i < 10; i++)
        cubic[i] += terms[i];
}

DEVICE Dipole triangle_dipole(const SolidTriangle *triangle)
{
    Dipole dipole;
    memset(&dipole, 0, sizeof dipole);
    dipole.centre = vec3_scale(vec3_add(vec3_add(triangle->a, triangle->b), triangle->c), 1.0f / 3);
    dipole.linear = vec3_scale(vec3_cross(vec3_sub(triangle->b, triangle->a), vec3_sub(triangle->c, triangle->a)),
                               0.5f * (float)triangle->weight);
    dipole.area = vec3_length(dipole.linear);
    const Vec3 corners[3] = {triangle->a, triangle->b, triangle->c};
    float spread[6] = {0};
    UNROLL
    for (int i = 0; i < 3; i++) {
        Vec3 arm = vec3_sub(corners[i], dipole.centre);
        add_linear_product(spread, arm, vec3_scale(arm, 1.0f / 12));
        dipole.radius = max_f(dipole.radius, vec3_length(arm));
    }
    add_quadratic_product(dipole.cubic, dipole.linear, spread);
    return dipole;
}

DEVICE Dipole dipole_of(const DipolesArgs *args, uint32_t reference)
{
    return bvh_is_leaf(reference) ? triangle_dipole(&args->solid.triangles[reference & ~BVH_LEAF])
                                  : args->dipoles[reference];
}

/* Moves the part's moments to the whole's centre, and adds them. */
DEVICE void add_part(Dipole *whole, Dipole part)
{
    Vec3 shift = vec3_sub(part.centre, whole->centre);
    add_quadratic_product(part.cubic, shift, part.quadratic);
    add_linear_product(part.quadratic, shift, part.linear);
    add_quadratic_product(part.cubic, shift, part.quadratic);
    whole->radius = max_f(whole->radius, vec3_length(shift) + part.radius);
    whole->linear = vec3_add(whole->linear, part.linear);
    UNROLL
    for (int i = 0; i < 6; i++)
        whole->quadratic[i] += part.quadratic[i];
    UNROLL
    for (int i = 0; i < 10; i++)
        whole->cubic[i] += part.cubic[i];
}

BVH_PASS_KERNEL(dipoles_join, args, node)
{
    Dipole left = dipole_of(args, args->solid.bvh.nodes[node].left);
    Dipole right = dipole_of(args, args->solid.bvh.nodes[node].right), both;
    memset(&both, 0, sizeof both);
    both.area = left.area + right.area;
    both.centre = vec3_add_scaled(left.centre, vec3_sub(right.centre, left.centre),
                                  both.area > 0 ? right.area / both.area : 0.5f);
    add_part(&both, left);
    add_part(&both, right);
    Box box = args->solid.bvh.boxes[node];
    Vec3 to_far_corner = vec3_max(vec3_sub(box.high, both.centre), vec3_sub(both.centre, box.low));
    both.radius = min_f(both.radius, vec3_length(to_far_corner));
    args->dipoles[node] = both;
}
