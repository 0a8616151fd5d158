/* Where a grid's cells lie, as files state it: the first centre, and the step to the next along each axis. */
#pragma once

#include "protocol/object.h"

typedef struct {
    double origin[3];
    double steps[3][3]; /* steps[i] is a world vector, along the grid's axis i */
} Lattice;

Lattice lattice_of(const Grid *grid);

/* Gives the grid positive spacings and unit axes. A 2D grid's third axis is the normal of its plane. */
void lattice_apply(const Lattice *given, Grid *grid);

/* Into other units: `factor` of them make one of the old. */
void lattice_scale(Lattice *lattice, double factor);

/* Between RAS and LPS. */
void lattice_swap_space(Lattice *lattice);

/* Whether each step runs along one of the world's axes, forwards or backwards. */
bool lattice_is_aligned(const Lattice *lattice);

/* From the step to the next column, the step to the next row, and the first cell's centre, each as x and y. */
Status lattice_place_raster(double pairs[3][2], Grid *grid);
