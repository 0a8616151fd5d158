/* reorient and crop: each axis of the result runs along one of the input's, forward or back. */
#include "daemon/methods/grid/grid_input.h"
#include "kernels/grid/cells.h"

typedef struct {
    int32_t start[3]; /* the input's cell that comes first */
    int along[3], step[3];
} Rearrangement;

static Status rearrange_slab(Compute *compute, Slab *slab, const void *context)
{
    const Rearrangement *order = context;
    const Volume *input = &slab->inputs[0];
    size_t cell_bytes = volume_cell_bytes(input);
    int32_t start[3];
    for (int axis = 0; axis < 3; axis++)
        start[order->along[axis]] = order->start[order->along[axis]] + order->step[axis] * slab->block.first[axis];
    CellView upright = view_cells(input->data, cell_bytes, input->held, start), from = upright;
    for (int axis = 0; axis < 3; axis++)
        from.stride[axis] = order->step[axis] * upright.stride[order->along[axis]];
    CellView to = view_cells(slab->outputs[0], cell_bytes, slab->block, slab->block.first);
    return move_cells(compute, from, to, slab->block.size, cell_bytes, &slab->summarized);
}

/* `size` is along the input's axes. */
static Status plan_rearrangement(Job *job, SlabQuery *query, Rearrangement order, const int32_t size[3])
{
    Block block;
    memcpy(block.first, order.start, sizeof block.first);
    memcpy(block.size, size, sizeof block.size);
    const Grid upright = grid_block(&query->grid, block);
    query->grid = upright;
    for (int axis = 0; axis < 3; axis++) {
        query->grid.size[axis] = upright.size[order.along[axis]];
        query->grid.spacing[axis] = order.step[axis] * upright.spacing[order.along[axis]];
        for (int row = 0; row < 3; row++)
            query->grid.axes[row][axis] = upright.axes[row][order.along[axis]];
    }
    SlabInput *input = &query->inputs[0];
    input->reversed = order.step[input->axis] < 0;
    input->axis = order.along[input->axis];
    input->offset = order.start[input->axis];

    Rearrangement *kept;
    TRY(ARENA_NEW(&job->arena, 1, &kept));
    *kept = order;
    query->run = rearrange_slab;
    query->context = kept;
    return slabs_plan(job, query);
}

static Status reorient_plan(Job *job, const ReorientRequest *request)
{
    SlabQuery query;
    TRY(grid_query(&request->input, &query));
    const int32_t *size = query.inputs[0].volume.size;
    const Rearrangement orders[] = {
        [REORIENT_TRANSPOSE] = {{0, 0, 0}, {1, 0, 2}, {1, 1, 1}},
        [REORIENT_FLIP_HORIZONTAL] = {{size[0] - 1, 0, 0}, {0, 1, 2}, {-1, 1, 1}},
        [REORIENT_FLIP_VERTICAL] = {{0, size[1] - 1, 0}, {0, 1, 2}, {1, -1, 1}},
        [REORIENT_ROTATE] = {{size[0] - 1, 0, 0}, {1, 0, 2}, {1, -1, 1}},
    };
    return plan_rearrangement(job, &query, orders[request->operation], size);
}

static Status crop_plan(Job *job, const CropRequest *request)
{
    SlabQuery query;
    TRY(grid_query(&request->input, &query));
    Rearrangement order = {.along = {0, 1, 2}, .step = {1, 1, 1}};
    int32_t stop[3], size[3];
    memcpy(stop, query.inputs[0].volume.size, sizeof stop);
    TRY_FIELD("start", read_cell(&request->start, &query.grid, order.start));
    TRY_FIELD("stop", read_cell(&request->stop, &query.grid, stop));
    for (int axis = 0; axis < 3; axis++) {
        size[axis] = stop[axis] - order.start[axis];
        if (size[axis] < 1)
            return INVALID_FIELD(
                array_given(&request->stop) ? "stop" : "start",
                "leaves no cells: along axis %d, `start` is %d and `stop` is %d, which must be greater",
                query.grid.rank - 1 - axis, order.start[axis], stop[axis]);
    }
    return plan_rearrangement(job, &query, order, size);
}

SLAB_HANDLER(reorient, ReorientRequest);
SLAB_HANDLER(crop, CropRequest);
