/* A ray against all the children of a node. It never misses a box whose triangles the ray can hit (Ize 2013). */
#pragma once

#include "kernels/query/ray/tree.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

enum { ALL_CHILDREN = (1 << RAY_NODE_WIDTH) - 1 };

/* Along each axis, the distance to a plane is its coordinate × inverse + offset. */
typedef struct {
    float inverse[3], entry_offset[3], exit_offset[3];
    uint32_t entry_side[3];
} Slabs;

/* Boxes grow by more than all the rounding here and in the triangle test, for a tree within [-1, 1]³. */
DEVICE float box_slack(Vec3 origin)
{
    return 0x1.8p-21f * (1 + max_f(fabsf(origin.x), max_f(fabsf(origin.y), fabsf(origin.z))));
}

DEVICE Slabs slabs_of(const Ray *ray)
{
    float slack = box_slack(ray->origin);
    Slabs slabs;
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        float inverse = vec3_at(ray->heading.inverse, axis), offset = -vec3_at(ray->origin, axis) * inverse;
        slabs.inverse[axis] = inverse;
        slabs.entry_offset[axis] = fmaf(-slack, fabsf(inverse), offset);
        slabs.exit_offset[axis] = fmaf(slack, fabsf(inverse), offset);
        slabs.entry_side[axis] = inverse < 0;
    }
    return slabs;
}

/* Where the ray enters each child's box. Distances are compared as integers: the floats that matter are not negative,
 * and order alike. */
typedef struct {
    int32_t at[RAY_NODE_WIDTH];
} Entries;

/* node_test gives a bit for each child that the ray meets before `reach`. */
#ifdef __AVX2__

DEVICE __m256i plane_distances(const NodePlanes *planes, float inverse, float offset)
{
    return _mm256_castps_si256(
        _mm256_fmadd_ps(_mm256_load_ps(planes->at), _mm256_set1_ps(inverse), _mm256_set1_ps(offset)));
}

DEVICE uint32_t node_test(const RayNode *node, const Slabs *slabs, float reach, Entries *entries)
{
    __m256i entry = _mm256_setzero_si256(), exit = _mm256_castps_si256(_mm256_set1_ps(reach));
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        const NodePlanes *sides = node->planes[axis];
        uint32_t side = slabs->entry_side[axis];
        entry = _mm256_max_epi32(entry, plane_distances(&sides[side], slabs->inverse[axis], slabs->entry_offset[axis]));
        exit =
            _mm256_min_epi32(exit, plane_distances(&sides[side ^ 1], slabs->inverse[axis], slabs->exit_offset[axis]));
    }
    _mm256_storeu_si256((__m256i *)entries->at, entry);
    return ALL_CHILDREN ^ (uint32_t)_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpgt_epi32(entry, exit)));
}

#define FOR_EACH_CHILD(child, met) \
    for (uint32_t rest = (met), child; rest && (child = (uint32_t)__builtin_ctz(rest), true); rest &= rest - 1)

#else

DEVICE uint32_t node_test(const RayNode *node, const Slabs *slabs, float reach, Entries *entries)
{
    NodePlanes near[3], far[3];
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        near[axis] = node->planes[axis][slabs->entry_side[axis]];
        far[axis] = node->planes[axis][slabs->entry_side[axis] ^ 1];
    }
    uint32_t met = 0;
    UNROLL
    for (int child = 0; child < RAY_NODE_WIDTH; child++) {
        int32_t entry = 0, exit = (int32_t)float_bits(reach);
        UNROLL
        for (int axis = 0; axis < 3; axis++) {
            float inverse = slabs->inverse[axis];
            entry = max_i(entry, (int32_t)float_bits(fmaf(near[axis].at[child], inverse, slabs->entry_offset[axis])));
            exit = min_i(exit, (int32_t)float_bits(fmaf(far[axis].at[child], inverse, slabs->exit_offset[axis])));
        }
        entries->at[child] = entry;
        met |= (uint32_t)(entry <= exit) << child;
    }
    return met;
}

/* Unrolled, so that arrays indexed by the child stay in registers. */
#define FOR_EACH_CHILD(child, met)                            \
    UNROLL                                                    \
    for (uint32_t child = 0; child < RAY_NODE_WIDTH; child++) \
        if ((met) >> child & 1)

#endif

DEVICE int nearest_child(const Entries *entries, uint32_t met)
{
    int32_t first = INT32_MAX;
    FOR_EACH_CHILD (child, met)
        first = min_i(first, (entries->at[child] & -RAY_NODE_WIDTH) | (int32_t)child);
    return first & (RAY_NODE_WIDTH - 1);
}
