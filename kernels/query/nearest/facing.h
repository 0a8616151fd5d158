/* The nearest primitive that faces a given way, found by one thread. The boxes know nothing of normals, so the search
 * visits all that is nearer and faces elsewhere: give it a limit where there is one. */
#pragma once

#include "kernels/query/nearest/nearest.h"

/* A cloud's normals, by index, and their way into the tree's frame. Faces and segments have their own. */
typedef struct {
    Positions given;
    Affine to_local;
} PointNormals;

/* Of unit length; zero or NaN if it has none. */
DEVICE Vec3 unit_normal_of(const Primitive *primitive, int corners, const PointNormals *normals)
{
    return vec3_from(dvec3_unit(
        corners == 1 && normals
            ? affine_vector(&normals->to_local, positions_get(normals->given, primitive_index(&primitive->a)))
            : primitive_normal(primitive, corners)));
}

/* Any primitive will do if `least_cosine` is -1. */
DEVICE Candidate nearest_facing(const NearestTree *tree, const PointNormals *normals, Vec3 point, Vec3 direction,
                                float least_cosine, float most_squared, uint32_t skipped)
{
    Candidate best = no_candidate(most_squared);
    FOR_EACH_LEAF (position, tree, squared_distance_to_box, &point, pruning_limit(best.squared))
        FOR_EACH_IN_LEAF (primitive, position, tree, tree->corners) {
            Candidate next = {position, primitive_index(&primitive.a),
                              primitive_distance_squared(&primitive, tree->corners, point)};
            if (candidate_key(next) >= candidate_key(best) || next.index == skipped)
                continue;
            if (least_cosine > -1) {
                Vec3 normal = unit_normal_of(&primitive, tree->corners, normals);
                if (!(vec3_dot(normal, normal) > 0 && vec3_dot(normal, direction) >= least_cosine))
                    continue;
            }
            best = next;
        }
    return best;
}

DEVICE Candidate nearest_within(const NearestTree *tree, Vec3 point, float most_squared)
{
    return nearest_facing(tree, NULL, point, point, -1, most_squared, NO_PRIMITIVE);
}

/* The same for the sites of a RUN_KERNEL, which search together. Each ball's limit is its `most_squared`. */
#ifdef __CUDACC__
enum { NEAREST_RUN = 1 };

DEVICE void nearest_within_each(const NearestTree *tree, const SearchBall *balls, int count, Candidate *found)
{
    *found = nearest_within(tree, balls->point, balls->limit);
}
#else
enum { NEAREST_RUN = 8 * BATCH_SITES };

void nearest_within_each(const NearestTree *tree, const SearchBall *balls, int count, Candidate *found);
#endif
