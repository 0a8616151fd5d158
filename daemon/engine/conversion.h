/* The way from one frame to another: an affine map, then perhaps a reprojection, then another affine map. */
#pragma once

#include "kernels/math/affine.h"
#include "protocol/formats/crs/crs.h"
#include "protocol/object.h"

typedef struct {
    Affine before, after;
    const char *from, *to; /* the crs on each side of the reprojection, or NULL */
    Reprojection *reprojection;

    /* conversion_finish fills these: */
    Affine linear; /* the whole way; with a reprojection, near the object's centre */
    Affine turn;   /* for normals and directions, which are true whatever the units: they turn, but never stretch */
} Conversion;

/* `box` is around the object, as it came. */
Status conversion_finish(Conversion *conversion, DBox box);

bool conversion_changes(const Conversion *conversion);

/* The object with its positions, normals and grid converted, and its attributes as they were. It lasts as long as
 * `arena`. A stored object keeps its latest converted copy, so the trees made from that stay in the cache. */
Status object_converted(Arena *arena, const Object *object, const Conversion *conversion, const Object **converted);

/* The way back, for an object that is still being built: its own geometry, or one member that has 2 or 3 coordinates
 * on its last axis, or one of heights. */
Status object_convert_back(Object *object, const Conversion *conversion);
Status positions_convert_back(Object *object, const char *name, const Conversion *conversion);
Status directions_convert_back(Object *object, const char *name, const Conversion *conversion);
Status heights_convert_back(Object *object, const char *name, const Conversion *conversion);
