/* The mesh, polyline or cloud that a query is asked against: the frame in which float32 is enough for it, and its
 * primitives in that frame. */
#pragma once

#include "daemon/engine/cache.h"
#include "kernels/bvh/shape.h"

/* The local frame is a similarity of the world. It takes up a mirror, so faces there keep their order and their side;
 * affine_for_normals(&to_world) brings normals back. */
typedef struct {
    const Object *object;
    const Array *positions, *indices; /* `indices` is NULL for a cloud */
    int64_t count;                    /* of faces, segments or points */
    int corners;                      /* 3, 2 or 1 */

    Affine placement; /* from its own coordinates to the world */
    DBox box;         /* in the world; loose if it was turned, until target_tighten_box */
    DBox bulk;        /* the same without a cloud's strays (bulk.h). The local frame is fitted to this */
    bool has_strays;
    Affine to_local; /* from the world: for sites_run */
    Affine to_world;
    double scale;        /* the local length of one world unit */
    Affine own_to_local; /* from its own coordinates. A placement that is a similarity does not change it */
} Target;

/* For a plan. Refuses an object with nothing in it, blaming `field`. `placement` may be NULL. */
Status target_open(const Object *object, const char *field, const Affine *placement, Target *target);

/* Makes `box` exact, which takes a pass over the vertices if the placement turns them. */
Status target_tighten_box(Target *target);

/* The key of something derived from the target's shape alone. It points into `target`. */
CacheKey target_key(const Target *target, const char *name);

/* For a CacheBuilder. The vertices are an allocation of the job's and the indices are held in the cache; closing
 * gives up both. */
Status target_shape_open(Job *job, const Target *target, Shape *shape);
Status target_shape_close(Job *job, const Shape *shape);

size_t target_shape_bytes(const Target *target);      /* while it is open */
size_t target_shape_open_bytes(const Target *target); /* the most held while opening it */
