/* What each tree stands on. A canopy's heights count from the ground, so a crown that reaches over a roof must not be
 * stacked on it. */
#pragma once

#include "kernels/sky/terrain_build.h"

enum { CROWN_MOST_REACH = 64 }; /* cells */

typedef struct {
    const void *ground; /* the caller's own bases, or NULL. Where they have nodata, the rule below serves */
    Dtype dtype;
    double scale;    /* takes them to the unit of the source's heights */
    float widths[2]; /* of a cell on the ground, along x and y */
    float metre;     /* in that unit */
} TreeGround;

/* Fills a height for each cell, as the device holds them. A tree stands on its own cell, unless its crown goes on
 * unbroken, along a row, a column or a diagonal, down a wall within 10 m. Then it stands at that wall's foot. */
void find_tree_bases(const TerrainSource *source, const TreeGround *ground, float *bases);
