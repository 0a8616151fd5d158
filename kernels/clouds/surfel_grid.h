/* The surfel of a sample that is nearest to any place, looked up instead of searched for.
 *
 * Each cell of a coarse grid names the surfel that is nearest to its centre, once for each of six facings: ±x, ±y and
 * ±z. So the two sides of a thin wall, and its edge, never hide each other. A surfel is entered into its own cell, and
 * three sweeps, one along each axis, carry it to the others (Felzenszwalb and Huttenlocher 2012). */
#pragma once

#include "kernels/clouds/neighborhoods.h"

enum { FACINGS = 6, SURFEL_GRID_MOST_SIDE = 256 };

/* An entry's low bits are a surfel's number. They are all set if there is none. */
#define SURFEL_MASK 0xffffu

typedef struct {
    const Surfel *surfels;
    uint32_t *entries; /* [z, y, x, FACINGS]; a facing is 2 × its axis, + 1 if it is negative */
    Vec3 corner;
    float cell;
    int size[3];
    float width;   /* around a surfel, of the surface that it stands for */
    bool is_solid; /* the sample is of a mesh: its rims are edges, not where a scan ends */
} SurfelGrid;

/* `surfels` are on the host, fewer than SURFEL_MASK, and about `spacing` apart. */
Status surfel_grid_build(Compute *compute, const Surfel *surfels, int count, double spacing, SurfelGrid *grid);
size_t surfel_grid_bytes(int count);

typedef struct {
    const uint32_t *entries;
    Vec3 to_centre; /* from the place; along an axis on which that is outside the grid, from the grid's side */
} SurfelCell;

DEVICE SurfelCell surfel_cell_at(const SurfelGrid *grid, Vec3 place)
{
    float to_centre[3];
    int cell = 0;
    UNROLL
    for (int axis = 2; axis >= 0; axis--) {
        float along = (vec3_at(place, axis) - vec3_at(grid->corner, axis)) * (1 / grid->cell);
        along = clamp_f(along, 0, (float)grid->size[axis] - 0.5f);
        cell = cell * grid->size[axis] + (int)along;
        to_centre[axis] = ((float)(int)along + 0.5f - along) * grid->cell;
    }
    SurfelCell found = {grid->entries + cell * FACINGS, vec3(to_centre[0], to_centre[1], to_centre[2])};
    return found;
}

typedef struct {
    SurfelGrid grid;
    int axis; /* of a sweep */
} SurfelGridArgs;
KERNEL_DECLARE(enter_surfels, SurfelGridArgs); /* over the surfels */
KERNEL_DECLARE(sweep_surfels, SurfelGridArgs); /* over [lines along the axis, FACINGS] */
