/* The kernels that use winding numbers (kernels/query/winding/): at sites, as the sign of distances, and to find faces
 * that intersect. */
#pragma once

#include "kernels/query/winding/crossings.h"
#include "kernels/query/winding/dipoles.h"
#include "kernels/sites/site.h"

typedef struct {
    Solid solid;
    const Dipole *dipoles; /* NULL to count crossings */
    float beta;
} Winding;

/* Writes the winding number as output 0. With `distances`, it negates those instead, where |winding| > threshold. */
typedef struct {
    SiteChunk chunk;
    Winding winding;
    float *distances;
    float threshold;
} WindingSitesArgs;
KERNEL_DECLARE(winding_sites, WindingSitesArgs);

enum { WINDING_RUN_CELLS = 32 };

/* The same negation for a block of a grid, in which one line serves a whole row. The first kernel records each crossing
 * at the cell before it, and a scan then gives every cell the count ahead of it. The second adds the boundary term,
 * which is smooth along the row, and so is computed again only where it might change the sign. */
typedef struct {
    SiteChunk chunk;
    Solid solid;
    Line line;                   /* its directions */
    double step;                 /* along it, from cell to cell */
    uint32_t *crossings;         /* [count + 1], zeros at first: signed, between each cell and the next; then scanned */
    int32_t run_cells, row_runs; /* a thread signs a run of cells, which share their visits to the boundary */
    float *distances;
    float threshold;
} WindingRowsArgs;
KERNEL_DECLARE(winding_cross_runs, WindingRowsArgs); /* over runs of WINDING_RUN_CELLS */
KERNEL_DECLARE(winding_sign_runs, WindingRowsArgs);  /* over runs of run_cells */

typedef struct {
    Winding winding;
    Shape shape;
    int64_t first_face;
    uint8_t *intersecting;
    uint32_t *count;
} IntersectingArgs;
KERNEL_DECLARE(find_intersecting, IntersectingArgs);
