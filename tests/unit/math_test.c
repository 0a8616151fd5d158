#include "kernels/math/affine.h"
#include "kernels/math/curve.h"
#include "kernels/math/interpolate.h"
#include "unit.h"

#include <stdlib.h>

static DVec3 random_point(uint64_t *seed)
{
    double x = unit_random(seed), y = unit_random(seed);
    return dvec3(x - 0.5, y - 0.5, unit_random(seed) - 0.5);
}

UNIT_TEST(an_inverse_undoes_its_affine_and_normals_stay_normal)
{
    uint64_t seed = 7;
    for (int round = 0; round < 100; round++) {
        Affine a =
            affine_from_columns(random_point(&seed), random_point(&seed), random_point(&seed), random_point(&seed));
        Affine inverse = affine_inverse(&a), both = affine_compose(&inverse, &a), normals = affine_for_normals(&a);
        DVec3 p = random_point(&seed), normal = dvec3_cross(p, random_point(&seed));
        ck_assert_double_le(dvec3_length(dvec3_sub(affine_point(&both, p), p)), 1e-10);
        ck_assert_double_eq_tol(dvec3_dot(affine_vector(&a, p), affine_vector(&normals, normal)), 0, 1e-10);
    }
}

UNIT_TEST(only_a_similarity_has_a_scale)
{
    Affine mirror = affine_from_columns(dvec3(3, 4, 0), dvec3(4, -3, 0), dvec3(0, 0, 5), dvec3(1, 2, 3));
    ck_assert_double_eq_tol(affine_similarity_scale(&mirror, 1e-9), 5, 1e-12);
    mirror.m[2][2] = 5.001;
    ck_assert_double_eq(affine_similarity_scale(&mirror, 1e-9), 0);
}

UNIT_TEST(the_hilbert_curve_steps_to_a_neighbour_every_time)
{
    enum { BITS = 4, SIDE = 1 << BITS, CELLS = SIDE * SIDE * SIDE };
    static int cells[CELLS][3];
    for (int cell = 0; cell < CELLS; cell++) {
        int at[3] = {cell % SIDE, cell / SIDE % SIDE, cell / SIDE / SIDE};
        memcpy(cells[hilbert_key(at[0], at[1], at[2], BITS)], at, sizeof at);
    }
    int jumps = 0;
    for (int key = 1; key < CELLS; key++) {
        const int *a = cells[key - 1], *b = cells[key];
        jumps += abs(a[0] - b[0]) + abs(a[1] - b[1]) + abs(a[2] - b[2]) != 1;
    }
    ck_assert_int_eq(jumps, 0);
}

UNIT_TEST(bspline_weights_reproduce_a_line)
{
    for (int step = 0; step <= 8; step++) {
        float t = (float)step / 8, w[4];
        bspline_weights(t, w);
        ck_assert_float_eq_tol(w[0] + w[1] + w[2] + w[3], 1, 1e-6f);
        ck_assert_float_eq_tol(-w[0] + w[2] + 2 * w[3], lerp_f(0, 1, t), 1e-6f);
    }
}
