/* Vectors as files state them: three doubles in a row. */
#pragma once

#include <math.h>

static inline double vector_dot(const double a[3], const double b[3])
{
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static inline double vector_length(const double vector[3])
{
    return hypot(hypot(vector[0], vector[1]), vector[2]);
}

static inline void vector_cross(const double a[3], const double b[3], double product[3])
{
    for (int i = 0; i < 3; i++)
        product[i] = a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
}

/* Normal to the triangle, and twice as long as its area. */
static inline void triangle_normal(const double a[3], const double b[3], const double c[3], double normal[3])
{
    vector_cross((double[]){b[0] - a[0], b[1] - a[1], b[2] - a[2]}, (double[]){c[0] - a[0], c[1] - a[1], c[2] - a[2]},
                 normal);
}
