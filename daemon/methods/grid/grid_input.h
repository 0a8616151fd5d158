/* What the grid methods share in their plans. */
#pragma once

#include "daemon/engine/job.h"
#include "daemon/engine/slabs.h"
#include "protocol/methods/grid.h"

/* The time of one read and one write of a float. */
#define COPY_CELL_NS 0.003

/* A query whose result lies on the input's grid, with one output of the field's type and channels, and which reads each
 * row's own cells. It allocates only what launch_tiles does. */
Status grid_query(const GridInput *input, SlabQuery *query);

/* Refuses an axis that is too long for the kernels. */
Status grid_check_axes(const Grid *grid);

/* A field as a volume, with the border `reflect`; and the type and shape of one cell's values. */
Volume field_volume(const Array *field, int rank);
Array field_cell(const Array *field, int rank);

/* Reads a request's cell, which is in NumPy order, into x, y, z. Axes that it leaves out stay as they are. */
Status read_cell(const Array *given, const Grid *grid, int32_t cell[3]);

/* Ends the file of a method whose plan gives the driver all that it needs. */
#define SLAB_HANDLER(name, RequestType)                                            \
    static Status name##_run(Job *job, const RequestType *request, Object *result) \
    {                                                                              \
        return slabs_run(job, result);                                             \
    }                                                                              \
    COMPUTE_HANDLER(name, RequestType, INPUTS_ANYWHERE)
