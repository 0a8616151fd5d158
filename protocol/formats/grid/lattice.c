#include "protocol/formats/grid/lattice.h"

#include "protocol/formats/vector.h"

#include <math.h>

Lattice lattice_of(const Grid *grid)
{
    Lattice lattice;
    for (int world = 0; world < 3; world++) {
        lattice.origin[world] = grid->origin[world];
        for (int axis = 0; axis < 3; axis++)
            lattice.steps[axis][world] = grid->axes[world][axis] * grid->spacing[axis] + 0; /* never -0 */
    }
    return lattice;
}

void lattice_apply(const Lattice *given, Grid *grid)
{
    Lattice lattice = *given;
    if (grid->rank == 2) {
        vector_cross(lattice.steps[0], lattice.steps[1], lattice.steps[2]);
        if (lattice.steps[0][2] == 0 && lattice.steps[1][2] == 0)
            lattice.steps[2][2] = 1;
    }
    for (int axis = 0; axis < 3; axis++) {
        double length = vector_length(lattice.steps[axis]);
        grid->origin[axis] = lattice.origin[axis] + 0;
        grid->spacing[axis] = length;
        for (int world = 0; world < 3; world++)
            grid->axes[world][axis] = lattice.steps[axis][world] / length + 0;
    }
}

void lattice_scale(Lattice *lattice, double factor)
{
    for (int world = 0; world < 3; world++) {
        lattice->origin[world] *= factor;
        for (int axis = 0; axis < 3; axis++)
            lattice->steps[axis][world] *= factor;
    }
}

void lattice_swap_space(Lattice *lattice)
{
    for (int world = 0; world < 2; world++) {
        lattice->origin[world] = 0 - lattice->origin[world];
        for (int axis = 0; axis < 3; axis++)
            lattice->steps[axis][world] = 0 - lattice->steps[axis][world];
    }
}

bool lattice_is_aligned(const Lattice *lattice)
{
    int leaning = 0;
    for (int axis = 0; axis < 3; axis++)
        for (int world = 0; world < 3; world++)
            leaning += fabs(lattice->steps[axis][world]) > 1e-9 * vector_length(lattice->steps[axis]);
    return leaning == 3;
}

Status lattice_place_raster(double pairs[3][2], Grid *grid)
{
    if (!isnormal(pairs[0][0] * pairs[1][1] - pairs[0][1] * pairs[1][0]))
        return INVALID("it gives no usable cell size");
    for (int axis = 0; axis < 2; axis++) {
        grid->origin[axis] = pairs[2][axis];
        grid->spacing[axis] = copysign(hypot(pairs[axis][0], pairs[axis][1]), pairs[axis][axis]);
        for (int world = 0; world < 2; world++)
            grid->axes[world][axis] = pairs[axis][world] / grid->spacing[axis] + 0;
    }
    return STATUS_OK;
}
