/* Affine maps in float64: the top three rows of a 4×4 matrix that acts on column vectors. */
#pragma once

#include "kernels/math/box.h"

typedef struct {
    double m[3][4];
} Affine;

/* p ↦ scale · p + shift */
PORTABLE Affine affine_scale_shift(double scale, DVec3 shift)
{
    Affine made = {{{scale, 0, 0, shift.x}, {0, scale, 0, shift.y}, {0, 0, scale, shift.z}}};
    return made;
}

PORTABLE Affine affine_identity(void)
{
    return affine_scale_shift(1, dvec3(0, 0, 0));
}

PORTABLE Affine affine_from_columns(DVec3 x, DVec3 y, DVec3 z, DVec3 shift)
{
    Affine made = {{{x.x, y.x, z.x, shift.x}, {x.y, y.y, z.y, shift.y}, {x.z, y.z, z.z, shift.z}}};
    return made;
}

PORTABLE DVec3 affine_column(const Affine *a, int column)
{
    return dvec3(a->m[0][column], a->m[1][column], a->m[2][column]);
}

PORTABLE DVec3 affine_row(const Affine *a, int row)
{
    return dvec3(a->m[row][0], a->m[row][1], a->m[row][2]);
}

PORTABLE DVec3 affine_vector(const Affine *a, DVec3 v)
{
    return dvec3(dvec3_dot(affine_row(a, 0), v), dvec3_dot(affine_row(a, 1), v), dvec3_dot(affine_row(a, 2), v));
}

PORTABLE DVec3 affine_point(const Affine *a, DVec3 p)
{
    return dvec3_add(affine_vector(a, p), affine_column(a, 3));
}

/* First `inner`, then `outer`. */
PORTABLE Affine affine_compose(const Affine *outer, const Affine *inner)
{
    return affine_from_columns(
        affine_vector(outer, affine_column(inner, 0)), affine_vector(outer, affine_column(inner, 1)),
        affine_vector(outer, affine_column(inner, 2)), affine_point(outer, affine_column(inner, 3)));
}

PORTABLE double affine_determinant(const Affine *a)
{
    return dvec3_dot(affine_column(a, 0), dvec3_cross(affine_column(a, 1), affine_column(a, 2)));
}

/* The inverse transpose, which moves normals: under a mirror, outward stays outward. */
PORTABLE Affine affine_for_normals(const Affine *a)
{
    DVec3 x = affine_column(a, 0), y = affine_column(a, 1), z = affine_column(a, 2);
    double by = 1 / affine_determinant(a);
    return affine_from_columns(dvec3_scale(dvec3_cross(y, z), by), dvec3_scale(dvec3_cross(z, x), by),
                               dvec3_scale(dvec3_cross(x, y), by), dvec3(0, 0, 0));
}

PORTABLE Affine affine_inverse(const Affine *a)
{
    Affine rows = affine_for_normals(a);
    Affine inverse =
        affine_from_columns(affine_row(&rows, 0), affine_row(&rows, 1), affine_row(&rows, 2), dvec3(0, 0, 0));
    DVec3 shift = affine_vector(&inverse, affine_column(a, 3));
    for (int row = 0; row < 3; row++)
        inverse.m[row][3] = -dvec3_at(shift, row);
    return inverse;
}

/* The factor by which it stretches every length, to within `tolerance` of itself; 0 if there is no such factor. */
PORTABLE double affine_similarity_scale(const Affine *a, double tolerance)
{
    double scale = cbrt(fabs(affine_determinant(a))), square = scale * scale;
    for (int i = 0; i < 3; i++)
        for (int j = i; j < 3; j++)
            if (fabs(dvec3_dot(affine_column(a, i), affine_column(a, j)) - (i == j ? square : 0)) >
                2 * tolerance * square)
                return 0;
    return scale;
}

/* The box around a moved box. */
PORTABLE DBox affine_box(const Affine *a, DBox box)
{
    DBox moved = dbox_empty();
    for (int corner = 0; corner < 8 && !dbox_is_empty(box); corner++)
        moved = dbox_with(moved, affine_point(a, dbox_corner(box, corner)));
    return moved;
}

/* Into a frame where float32 is enough: centred on the box, which then lies within [-1, 1]³. The scale is a power of
 * two, so it rounds nothing. */
PORTABLE Affine affine_normalizing(DBox box)
{
    DVec3 size = dbox_size(box);
    int exponent;
    frexp(fmax(size.x, fmax(size.y, size.z)) / 2, &exponent);
    double scale = ldexp(1.0, -exponent);
    return affine_scale_shift(scale, dvec3_scale(dbox_centre(box), -scale));
}
