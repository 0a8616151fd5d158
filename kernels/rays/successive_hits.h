/* The faces along a ray, one after another. Each search starts a little past the last hit. */
#pragma once

#include "kernels/query/ray/trace.h"

/* A ray that grazes a face may find it again, so the step past it doubles each time, at most so often. */
enum { MOST_OWN_FACES = 10 };

DEVICE double past_hit(double distance, int repeats)
{
    return distance + 2.5e-7 * (1 << repeats);
}

DEVICE Vec3 face_normal(const RayTree *tree, int32_t face)
{
    return triangle_normal(&tree->triangles[tree->triangle_of_face[face]]);
}

typedef struct {
    DVec3 origin; /* near the tree */
    Vec3 direction;
    double start, reach;

    /* Of the latest hit: */
    double distance;
    Vec3 normal;
    int32_t face;
    int repeats;
} SuccessiveHits;

DEVICE SuccessiveHits hits_along(DVec3 origin, Vec3 direction, double reach)
{
    SuccessiveHits hits = {origin, direction, 0, reach, NAN, direction, NO_HIT, 0};
    return hits;
}

/* False, leaving the latest hit as it is, if there is no further one. */
DEVICE bool next_hit(const RayTree *tree, SuccessiveHits *hits)
{
    while (hits->start < hits->reach && hits->repeats < MOST_OWN_FACES) {
        Ray ray = {heading_of(hits->direction),
                   vec3_from(dvec3_add_scaled(hits->origin, dvec3_from(hits->direction), hits->start))};
        Hit hit = trace_first_hit(tree, &ray, ray_reach((float)(hits->reach - hits->start)));
        if (hit_face(hit) == NO_HIT)
            return false;
        double distance = hits->start + hit_distance(hit);
        hits->repeats = hit_face(hit) == hits->face ? hits->repeats + 1 : 0;
        hits->start = past_hit(distance, hits->repeats);
        if (hits->repeats == 0) {
            hits->distance = distance;
            hits->face = hit_face(hit);
            hits->normal = face_normal(tree, hits->face);
            return true;
        }
    }
    return false;
}
