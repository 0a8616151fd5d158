#include "daemon/methods/grid/grid_input.h"
#include "kernels/grid/cells.h"

static Status negate_slab(Compute *compute, Slab *slab, const void *context)
{
    const Volume *input = &slab->inputs[0];
    NegateArgs args = {view_cells(input->data, volume_cell_bytes(input), input->held, slab->block.first).first,
                       slab->outputs[0], input->dtype,
                       input->channels == 2 || input->channels == 4 ? (int)input->channels : 0};
    LAUNCH(compute, negate_cells, block_cells(slab->block) * input->channels, &args);
    return STATUS_OK;
}

static Status negate_plan(Job *job, const GridRequest *request)
{
    SlabQuery query;
    TRY(grid_query(&request->input, &query));
    Dtype dtype = query.outputs[0].dtype;
    if (dtype_is_float(dtype))
        return INVALID_FIELD(
            "grid", "holds %s, which has no white; send an integer image, such as u8 or u16, as a file or a tensor",
            dtype_name(dtype));
    query.run = negate_slab;
    return slabs_plan(job, &query);
}

SLAB_HANDLER(negate, GridRequest);
