/* The kernels that use winding numbers (kernels/query/winding/): at sites, and as the sign of distances. */
#pragma once

#include "kernels/query/winding/crossings.h"
#include "kernels/query/winding/dipoles.h"
#include "kernels/sites/site.h"

typedef struct {
    Solid solid;
    const Dipole *dipoles; /* NULL to count crossings */
    float beta;
} Winding;

/* Beyond this distance a mesh's solid angle is negligible, and squares would soon overflow. */
#define FAR_AWAY 1e9f

DEVICE float winding_at(const Winding *winding, Vec3 site, int axis, float tolerance)
{
    if (!(vec3_dot(site, site) < FAR_AWAY * FAR_AWAY))
        return 0;
    return winding->dipoles ? winding_by_dipoles(&winding->solid, winding->dipoles, site, winding->beta, tolerance)
                            : winding_by_crossings(&winding->solid, site, axis, tolerance);
}

/* Writes the winding number as output 0. With `distances`, it negates those instead, where |winding| > threshold. */
typedef struct {
    SiteChunk chunk;
    Winding winding;
    float *distances;
    float threshold, touch; /* a distance up to `touch` is rounding, and stays positive */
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
    float threshold, touch;
} WindingRowsArgs;
KERNEL_DECLARE(winding_cross_runs, WindingRowsArgs); /* over runs of WINDING_RUN_CELLS */
KERNEL_DECLARE(winding_sign_runs, WindingRowsArgs);  /* over runs of run_cells */
