#include "daemon/methods/grid/grid_input.h"

#include "protocol/object_check.h"

#include <inttypes.h>

Status grid_check_axes(const Grid *grid)
{
    for (int axis = 0; axis < 3; axis++)
        if (grid->size[axis] > VOLUME_LONGEST_AXIS)
            return FAIL(STATUS_RESOURCE_EXHAUSTED, "an axis of %" PRId64 " cells is too long; the most is %d",
                        grid->size[axis], VOLUME_LONGEST_AXIS);
    return STATUS_OK;
}

Array field_cell(const Array *field, int rank)
{
    Array cell = {.dtype = field->dtype, .rank = field->rank - rank};
    memcpy(cell.shape, field->shape + rank, (size_t)cell.rank * sizeof *cell.shape);
    return cell;
}

Volume field_volume(const Array *field, int rank)
{
    Array cell = field_cell(field, rank);
    Volume volume = {.dtype = field->dtype, .channels = array_count(&cell), .size = {1, 1, 1}};
    for (int axis = 0; axis < rank; axis++)
        volume.size[axis] = (int32_t)field->shape[rank - 1 - axis];
    volume.held = volume_whole(&volume);
    return volume;
}

static size_t tiling_scratch_bytes(const Slab *slab, const void *context)
{
    return tiling_bytes(slab->block);
}

Status grid_query(const GridInput *input, SlabQuery *query)
{
    const Grid *grid = &input->grid->grid;
    const Member *field;
    TRY_FIELD(input->field ? "field" : "grid", object_pick_field(input->grid, input->field, &field));
    TRY_FIELD("grid", grid_check_axes(grid));
    if (array_count(&field->array) == 0)
        return INVALID_FIELD("grid", "has nothing in it: the shape of `%s` is %s", field->name,
                             array_shape_text(&field->array).text);
    *query = (SlabQuery){.like = input->grid,
                         .grid = *grid,
                         .inputs = {{&field->array, field_volume(&field->array, grid->rank), grid->rank - 1}},
                         .outputs = {field_cell(&field->array, grid->rank)},
                         .scratch_bytes = tiling_scratch_bytes};
    query->cell_ns = COPY_CELL_NS * (double)query->inputs[0].volume.channels;
    return STATUS_OK;
}

Status read_cell(const Array *given, const Grid *grid, int32_t cell[3])
{
    int64_t count = array_given(given) ? array_count(given) : 0;
    if (count > grid->rank)
        return INVALID("has %" PRId64 " entries, but the grid has %d axes", count, grid->rank);
    for (int i = 0; i < count; i++) {
        int axis = grid->rank - 1 - i;
        int64_t index = ((const int64_t *)array_data(given))[i];
        if (index < 0 || index > grid->size[axis])
            return INVALID("is out of range: entry %d is %" PRId64 ", but that axis runs from 0 to %" PRId64, i, index,
                           grid->size[axis]);
        cell[axis] = (int32_t)index;
    }
    return STATUS_OK;
}
