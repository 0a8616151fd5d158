/* Axis-aligned boxes: Box in float, DBox in double. */
#pragma once

#include "kernels/math/vec3.h"

#define DEFINE_BOX(Box, name, Vector, vector)                                                                        \
    typedef struct {                                                                                                 \
        Vector low, high;                                                                                            \
    } Box;                                                                                                           \
    PORTABLE Box name##_empty(void)                                                                                  \
    {                                                                                                                \
        Box empty = {vector(INFINITY, INFINITY, INFINITY), vector(-INFINITY, -INFINITY, -INFINITY)};                 \
        return empty;                                                                                                \
    }                                                                                                                \
    PORTABLE bool name##_is_empty(Box box)                                                                           \
    {                                                                                                                \
        return box.low.x > box.high.x;                                                                               \
    }                                                                                                                \
    PORTABLE bool name##_holds(Box box, Vector p)                                                                    \
    {                                                                                                                \
        return p.x >= box.low.x && p.x <= box.high.x && p.y >= box.low.y && p.y <= box.high.y && p.z >= box.low.z && \
               p.z <= box.high.z;                                                                                    \
    }                                                                                                                \
    PORTABLE Box name##_with(Box box, Vector point)                                                                  \
    {                                                                                                                \
        Box grown = {vector##_min(point, box.low), vector##_max(point, box.high)};                                   \
        return grown;                                                                                                \
    }                                                                                                                \
    PORTABLE Box name##_union(Box a, Box b)                                                                          \
    {                                                                                                                \
        Box both = {vector##_min(a.low, b.low), vector##_max(a.high, b.high)};                                       \
        return both;                                                                                                 \
    }                                                                                                                \
    PORTABLE Vector name##_size(Box box)                                                                             \
    {                                                                                                                \
        return vector##_sub(box.high, box.low);                                                                      \
    }                                                                                                                \
    PORTABLE Vector name##_centre(Box box)                                                                           \
    {                                                                                                                \
        return vector##_add(vector##_scale(box.low, 0.5f), vector##_scale(box.high, 0.5f));                          \
    }                                                                                                                \
    PORTABLE Vector name##_corner(Box box, int corner) /* bits 0, 1 and 2 pick the high side */                      \
    {                                                                                                                \
        return vector(corner & 1 ? box.high.x : box.low.x, corner & 2 ? box.high.y : box.low.y,                      \
                      corner & 4 ? box.high.z : box.low.z);                                                          \
    }

DEFINE_BOX(Box, box, Vec3, vec3)
DEFINE_BOX(DBox, dbox, DVec3, dvec3)
