/* The steps of solid_build. */
#pragma once

#include "kernels/query/winding/solid.h"

#define MERGE_EMPTY 0xffffffffu

/* A hash table in which faces, or edges, at the same positions meet and add up. An edge's number is 3·face + corner. */
typedef struct {
    Shape shape;
    int corners;      /* 3 for faces, 2 for edges */
    int32_t *weights; /* of each face: written from the faces' table, and read for the edges' */
    int64_t slot_count;
    uint32_t *owners; /* the lowest number that came to each slot */
    uint32_t *sums;   /* signed, for corners in sorted order */

    uint32_t *edge_count, *edge_numbers, *edge_weights; /* the first SOLID_MOST_EDGES that do not cancel */
} Merge;
KERNEL_DECLARE(merge_insert, Merge);      /* over faces or edges */
KERNEL_DECLARE(merge_weigh_faces, Merge); /* over slots */
KERNEL_DECLARE(merge_list_edges, Merge);  /* over slots */

typedef struct {
    Merge merge;
    SolidEdge *boundary;
} SolidBoundaryArgs;
KERNEL_DECLARE(solid_boundary, SolidBoundaryArgs);

typedef struct {
    Shape shape;
    const int32_t *weights;
    Box *boxes;
    const uint32_t *order;
    SolidTriangle *triangles;
} SolidFacesArgs;
KERNEL_DECLARE(solid_boxes, SolidFacesArgs);
KERNEL_DECLARE(solid_triangles, SolidFacesArgs);
