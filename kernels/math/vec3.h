/* Three-vectors: Vec3 and vec3_… in float, DVec3 and dvec3_… in double. */
#pragma once

#include "kernels/math/scalar.h"

#define DEFINE_VECTOR(Vector, name, real, fused, root, least, most)                       \
    typedef struct {                                                                      \
        real x, y, z;                                                                     \
    } Vector;                                                                             \
    PORTABLE Vector name(real x, real y, real z)                                          \
    {                                                                                     \
        Vector made = {x, y, z};                                                          \
        return made;                                                                      \
    }                                                                                     \
    PORTABLE real name##_at(Vector a, int axis)                                           \
    {                                                                                     \
        return axis == 0 ? a.x : axis == 1 ? a.y : a.z;                                   \
    }                                                                                     \
    PORTABLE Vector name##_add(Vector a, Vector b)                                        \
    {                                                                                     \
        return name(a.x + b.x, a.y + b.y, a.z + b.z);                                     \
    }                                                                                     \
    PORTABLE Vector name##_sub(Vector a, Vector b)                                        \
    {                                                                                     \
        return name(a.x - b.x, a.y - b.y, a.z - b.z);                                     \
    }                                                                                     \
    PORTABLE Vector name##_scale(Vector a, real by)                                       \
    {                                                                                     \
        return name(a.x * by, a.y * by, a.z * by);                                        \
    }                                                                                     \
    PORTABLE Vector name##_add_scaled(Vector a, Vector b, real by)                        \
    {                                                                                     \
        return name(fused(b.x, by, a.x), fused(b.y, by, a.y), fused(b.z, by, a.z));       \
    }                                                                                     \
    PORTABLE real name##_dot(Vector a, Vector b)                                          \
    {                                                                                     \
        return fused(a.z, b.z, fused(a.y, b.y, a.x * b.x));                               \
    }                                                                                     \
    PORTABLE Vector name##_cross(Vector a, Vector b)                                      \
    {                                                                                     \
        return name(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x); \
    }                                                                                     \
    PORTABLE real name##_length(Vector a)                                                 \
    {                                                                                     \
        return root(name##_dot(a, a));                                                    \
    }                                                                                     \
    PORTABLE Vector name##_unit(Vector a) /* the zero vector stays zero */                \
    {                                                                                     \
        real length = name##_length(a);                                                   \
        return length > 0 ? name##_scale(a, 1 / length) : a;                              \
    }                                                                                     \
    PORTABLE Vector name##_min(Vector a, Vector b)                                        \
    {                                                                                     \
        return name(least(a.x, b.x), least(a.y, b.y), least(a.z, b.z));                   \
    }                                                                                     \
    PORTABLE Vector name##_max(Vector a, Vector b)                                        \
    {                                                                                     \
        return name(most(a.x, b.x), most(a.y, b.y), most(a.z, b.z));                      \
    }                                                                                     \
    PORTABLE bool name##_equal(Vector a, Vector b)                                        \
    {                                                                                     \
        return a.x == b.x && a.y == b.y && a.z == b.z;                                    \
    }                                                                                     \
    PORTABLE bool name##_is_finite(Vector a)                                              \
    {                                                                                     \
        return isfinite(a.x) && isfinite(a.y) && isfinite(a.z);                           \
    }

DEFINE_VECTOR(Vec3, vec3, float, fmaf, sqrtf, min_f, max_f)
DEFINE_VECTOR(DVec3, dvec3, double, fma, sqrt, fmin, fmax)

PORTABLE Vec3 vec3_from(DVec3 a)
{
    return vec3((float)a.x, (float)a.y, (float)a.z);
}

PORTABLE DVec3 dvec3_from(Vec3 a)
{
    return dvec3(a.x, a.y, a.z);
}

/* Points as callers give them: [N, 2 or 3], f32 or f64. */
typedef struct {
    const void *data;
    bool is_double;
    int columns;
} Positions;

PORTABLE DVec3 positions_get(Positions positions, int64_t index)
{
    int64_t at = index * positions.columns;
    if (positions.is_double) {
        const double *p = (const double *)positions.data + at;
        return dvec3(p[0], p[1], positions.columns > 2 ? p[2] : 0);
    }
    const float *p = (const float *)positions.data + at;
    return dvec3(p[0], p[1], positions.columns > 2 ? p[2] : 0);
}

/* Writes the first `columns` coordinates into an [N, columns] array of f32 or f64. */
PORTABLE void positions_set(void *data, bool is_double, int columns, int64_t index, DVec3 point)
{
    for (int axis = 0; axis < columns; axis++)
        if (is_double)
            ((double *)data)[index * columns + axis] = dvec3_at(point, axis);
        else
            ((float *)data)[index * columns + axis] = (float)dvec3_at(point, axis);
}
