#include "daemon/methods/grid/grid_input.h"
#include "kernels/grid/cells.h"
#include "protocol/object_check.h"

#include <inttypes.h>

typedef struct {
    FillArgs args; /* what every slab shares */
    const double *slice_values;
} Fill;

static size_t fill_scratch_bytes(const Slab *slab, const void *context)
{
    const Fill *fill = context;
    return fill->slice_values ? (size_t)slab->block.size[fill->args.row_axis] * sizeof(double) : 0;
}

static Status fill_slab(Compute *compute, Slab *slab, const void *context)
{
    const Fill *fill = context;
    FillArgs args = fill->args;
    args.block = slab->block;
    args.output = slab->outputs[0];
    if (fill->slice_values)
        TRY(compute_upload_new(compute, "slice values", fill->slice_values + slab->block.first[args.row_axis],
                               fill_scratch_bytes(slab, fill), &args.row_values));
    LAUNCH(compute, fill_cells, block_cells(slab->block) * args.channels, &args);
    return STATUS_OK;
}

static Status check_fits(Dtype dtype, double value)
{
    if (dtype == DTYPE_F32 ? isinf((float)value) && !isinf(value) : !dtype_holds(dtype, value))
        return INVALID("is %.15g, which %s cannot hold; choose another `dtype`", value, dtype_name(dtype));
    return STATUS_OK;
}

static Status check_slice_values(const Array *values, int64_t slices, Dtype dtype)
{
    if (array_count(values) != slices)
        return INVALID("has %" PRId64 " values, but the grid's first axis has %" PRId64, array_count(values), slices);
    for (int64_t i = 0; i < slices; i++)
        TRY(check_fits(dtype, array_get(values, i)));
    return STATUS_OK;
}

static Status read_range(const FillRequest *request, FillArgs *args)
{
    args->least = isnan(request->min) ? 0 : request->min;
    args->most = isnan(request->max) ? 1 : request->max;
    args->seed = request->seed == INTEGER_ABSENT ? 0 : (uint64_t)request->seed;
    TRY_FIELD("min", check_fits(args->dtype, args->least));
    TRY_FIELD("max", check_fits(args->dtype, args->most));
    if (args->most < args->least || isinf(args->most - args->least))
        return INVALID_FIELD("max", "is %.15g, but must be at least `min`, %.15g, and less than 1e308 above it",
                             args->most, args->least);
    return STATUS_OK;
}

static Status read_content(const FillRequest *request, int64_t slices, Fill *fill)
{
    bool constant = !isnan(request->value), by_slice = array_given(&request->slice_values);
    fill->args.random = !isnan(request->min) || !isnan(request->max) || request->seed != INTEGER_ABSENT;
    constant |= signbit(request->value) && !by_slice && !fill->args.random; /* null, alone, is NaN */
    if (constant + by_slice + fill->args.random != 1)
        return INVALID_FIELD("value", "give exactly one of `value`, `slice_values`, and `min`, `max` and `seed`");
    if (fill->args.random)
        return read_range(request, &fill->args);
    if (by_slice) {
        TRY_FIELD("slice_values", check_slice_values(&request->slice_values, slices, fill->args.dtype));
        fill->slice_values = array_data(&request->slice_values);
        return STATUS_OK;
    }
    TRY_FIELD("value", check_fits(fill->args.dtype, request->value));
    fill->args.least = isnan(request->value) ? NAN : request->value;
    return STATUS_OK;
}

/* Those of the field, if one is named or plain to choose. */
static Status cell_values(const GridInput *input, Array *cell)
{
    const Member *field;
    Status picked = object_pick_field(input->grid, input->field, &field);
    TRY_FIELD("field", input->field ? picked : STATUS_OK);
    *cell = picked == STATUS_OK ? field_cell(&field->array, input->grid->grid.rank) : (Array){.dtype = DTYPE_F32};
    return STATUS_OK;
}

static Status fill_plan(Job *job, const FillRequest *request)
{
    const Grid *grid = &request->input.grid->grid;
    Array cell;
    Fill *fill;
    TRY_FIELD("grid", grid_check_axes(grid));
    TRY(cell_values(&request->input, &cell));
    if (request->dtype >= 0)
        cell.dtype = (Dtype)(DTYPE_BOOL + request->dtype);
    TRY(ARENA_NEW(&job->arena, 1, &fill));
    *fill = (Fill){{.dtype = cell.dtype, .channels = array_count(&cell), .row_axis = grid->rank - 1}};
    TRY(read_content(request, grid->size[grid->rank - 1], fill));
    return slabs_plan(job, &(SlabQuery){.like = request->input.grid,
                                        .grid = *grid,
                                        .outputs = {cell},
                                        .run = fill_slab,
                                        .scratch_bytes = fill_scratch_bytes,
                                        .context = fill,
                                        .cell_ns = 3 * COPY_CELL_NS * (double)fill->args.channels});
}

SLAB_HANDLER(fill, FillRequest);
