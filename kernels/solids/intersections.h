/* The faces that spoil a solid: those that cross another, and those that are buried.
 *
 * Both searches use the tree of oriented boxes, which fit long thin faces whichever way they lie. Only a face that has
 * something in front of it needs its winding number.
 *
 * A hub is a vertex at which many faces meet, such as the middle of a fan. All their boxes overlap there, so a face
 * searches without its tip. No crossing is lost if both faces are marked, whichever finds it: two faces of one hub can
 * only cross all the way out to the far edge of one of them, and the tips of two hubs are too short to meet. */
#pragma once

#include "kernels/query/nearest/tree.h"
#include "kernels/solids/winding.h"

/* Hubs are told from the corners of a sample of the faces, which are counted in a hash table. */
enum { HUB_SAMPLE = 1 << 15, HUB_LEAST_CORNERS = 24, MOST_HUBS = 3 * HUB_SAMPLE / HUB_LEAST_CORNERS };

typedef struct {
    uint32_t corner; /* of the sample, + 1; 0 in an empty slot */
    uint32_t count;
    float tip; /* of a hub: half the distance to the next. Otherwise 0 */
} CornerSlot;

typedef struct {
    CornerSlot *slots;        /* [4 × sampled] */
    uint32_t sampled;         /* faces */
    uint32_t *count, *listed; /* [MOST_HUBS]: the hubs' slots */
} Hubs;

typedef struct {
    uint32_t intersecting;
    uint32_t any_touch; /* a face lies against another body's */
} IntersectingCounts;

typedef struct {
    NearestTree tree;
    Winding winding;
    Shape shape;
    int64_t first_face;
    Hubs hubs;
    uint8_t *intersecting; /* starts as zeros */
    IntersectingCounts *counts;
} IntersectingArgs;
KERNEL_DECLARE(count_corners, IntersectingArgs); /* over the sample's corners */
KERNEL_DECLARE(space_hubs, IntersectingArgs);    /* over MOST_HUBS */
KERNEL_DECLARE(find_intersecting, IntersectingArgs);
KERNEL_DECLARE(count_intersecting, IntersectingArgs);
