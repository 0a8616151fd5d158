#include "daemon/methods/grid/grid_input.h"
#include "kernels/grid/cells.h"
#include "protocol/object_check.h"

typedef struct {
    Array patch; /* of the field's type and rank */
    int32_t start[3];
} Paste;

static Status paste_slab(Compute *compute, Slab *slab, const void *context)
{
    const Paste *paste = context;
    const Volume *input = &slab->inputs[0], *patch = &slab->inputs[1];
    const Block *block = &slab->block, *part = &slab->windows[1];
    size_t cell_bytes = volume_cell_bytes(input);
    compute_copy(compute, slab->outputs[0], view_cells(input->data, cell_bytes, input->held, block->first).first,
                 (size_t)block_cells(*block) * cell_bytes);
    if (block_cells(*part) == 0)
        return STATUS_OK;
    int32_t corner[3];
    for (int axis = 0; axis < 3; axis++)
        corner[axis] = paste->start[axis] + part->first[axis];
    return move_cells(compute, view_cells(patch->data, cell_bytes, patch->held, part->first),
                      view_cells(slab->outputs[0], cell_bytes, *block, corner), part->size, cell_bytes,
                      &(FloatOutput){0});
}

static void release_array(void *array)
{
    array_release(array);
}

/* The patch's array, shaped and typed as a block of `field`. */
static Status read_patch(Job *job, const PasteRequest *request, const Array *field, int rank, Array *patch)
{
    const char *name = request->input.field;
    const Member *member;
    TRY(object_pick_field(request->patch, name && object_find(request->patch, name) ? name : NULL, &member));
    *patch = array_share(&member->array);
    TRY(arena_defer(&job->arena, release_array, patch));
    if (rank == 3 && patch->rank == field->rank - 1) {
        memmove(patch->shape + 1, patch->shape, (size_t)patch->rank++ * sizeof *patch->shape);
        patch->shape[0] = 1;
    }
    if (patch->rank != field->rank ||
        memcmp(patch->shape + rank, field->shape + rank, (size_t)(field->rank - rank) * sizeof *field->shape) != 0)
        return INVALID("has the shape %s, but needs the axes and the channels of the grid's %s",
                       array_shape_text(&member->array).text, array_shape_text(field).text);
    if (array_count(patch) == 0)
        return INVALID("has nothing in it: its shape is %s", array_shape_text(patch).text);
    if (patch->dtype != field->dtype)
        TRY(buffer_fetch(patch->buffer));
    return array_convert(patch, field->dtype);
}

static Status paste_plan(Job *job, const PasteRequest *request)
{
    SlabQuery query;
    Paste *paste;
    TRY(grid_query(&request->input, &query));
    TRY(ARENA_ZEROED(&job->arena, 1, &paste));
    const int rank = query.grid.rank;
    TRY_FIELD("patch", read_patch(job, request, query.inputs[0].array, rank, &paste->patch));
    TRY_FIELD("start", read_cell(&request->start, &query.grid, paste->start));
    for (int i = 0; i < rank; i++) {
        int axis = rank - 1 - i;
        if (paste->patch.shape[i] > query.grid.size[axis] - paste->start[axis])
            return INVALID_FIELD(paste->patch.shape[i] > query.grid.size[axis] ? "patch" : "start",
                                 "is out of range: along axis %d, a `patch` of shape %s at `start` %d ends past the "
                                 "grid's %d cells",
                                 i, array_shape_text(&paste->patch).text, paste->start[axis],
                                 (int)query.grid.size[axis]);
    }
    query.inputs[1] = (SlabInput){&paste->patch, field_volume(&paste->patch, rank), rank - 1, -paste->start[rank - 1]};
    query.run = paste_slab;
    query.context = paste;
    return slabs_plan(job, &query);
}

SLAB_HANDLER(paste, PasteRequest);
