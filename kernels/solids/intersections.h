/* The faces that spoil a solid: those that cross another, and those that are buried.
 *
 * Both searches use the tree of oriented boxes, which fit long thin faces whichever way they lie. Only a face that has
 * something in front of it needs its winding number. */
#pragma once

#include "kernels/query/nearest/tree.h"
#include "kernels/solids/winding.h"

typedef struct {
    NearestTree tree;
    Winding winding;
    Shape shape;
    int64_t first_face;
    uint8_t *intersecting;
    uint32_t *count;
} IntersectingArgs;
KERNEL_DECLARE(find_intersecting, IntersectingArgs);
