#include "kernels/grid/spline.h"

#include "kernels/backend/compute.h"

#include <stdlib.h>

Status spline_plan(const Tuning *tuning, Arena *arena, const Volume *input, Spline *spline)
{
    const double pole = sqrt(3) - 2, one = 1;
    double response[2 * SPLINE_RADIUS + 1];
    for (int offset = -SPLINE_RADIUS; offset <= SPLINE_RADIUS; offset++) {
        double tail = abs(offset) == SPLINE_RADIUS ? 1 / (1 - pole) : 1; /* so that a constant stays what it is */
        response[SPLINE_RADIUS + offset] = sqrt(3) * pow(pole, abs(offset)) * tail;
    }
    Line lines[3];
    Volume padded = *input;
    for (int axis = 0; axis < 3; axis++) {
        bool varies = input->size[axis] > 1;
        lines[axis] = varies ? (Line){response, SPLINE_RADIUS} : (Line){&one, 0};
        spline->margin[axis] = varies && input->border == BORDER_NEAREST ? SPLINE_MARGIN : 0;
        padded.size[axis] += 2 * spline->margin[axis];
    }
    return convolution_of_lines(tuning, arena, lines, &padded, &spline->prefilter);
}

static Status filter_around_gaps(Compute *compute, const Spline *spline, const Volume *input, Block block,
                                 float *output)
{
    int64_t cells = block_cells(input->held);
    GapOffset *offsets[2];
    TRY(DEVICE_NEW(compute, "gap offsets", cells, &offsets[0]));
    TRY(DEVICE_NEW(compute, "gap offsets", cells, &offsets[1]));
    Volume filled = *input;
    filled.data = offsets[0];
    for (int axis = 0; axis < 3; axis++) {
        FillGapsArgs args = {*input,
                             axis,
                             input->size[axis] > 1 ? SPLINE_RADIUS : 0,
                             axis ? offsets[axis - 1] : NULL,
                             offsets[axis % 2],
                             (float *)offsets[0]};
        TRY(compute_progress(compute, 0));
        LAUNCH(compute, fill_gaps, cells, &args);
    }
    compute_free(compute, offsets[1]);
    TRY(convolution_run(compute, &spline->prefilter, &filled, block, &(FloatOutput){output}));
    compute_free(compute, offsets[0]);
    RestoreGapsArgs restore = {*input, block, output};
    LAUNCH(compute, restore_gaps, block_cells(block), &restore);
    return STATUS_OK;
}

/* Most grids have no gaps, so the filter runs first, and its result tells. */
Status spline_coefficients(Compute *compute, const Spline *spline, const Volume *input, Block block, float *output)
{
    FloatOutput target = {output};
    Moments moments;
    TRY(transfer_alloc_zeroed(compute, "coefficient moments", sizeof moments, &target.moments));
    TRY(convolution_run(compute, &spline->prefilter, input, block, &target));
    TRY(output_tally(compute, &target, block_cells(block)));
    TRY(compute_download(compute, &moments, target.moments, sizeof moments));
    compute_free(compute, target.moments);
    bool has_gaps = moments.missing > 0 || !isfinite(moments.sum);
    return has_gaps ? filter_around_gaps(compute, spline, input, block, output) : STATUS_OK;
}

size_t spline_bytes(const Spline *spline, Block held, Block block)
{
    size_t copy = (size_t)block_cells(held) * sizeof(float);
    return copy + max_size(copy, convolution_bytes(&spline->prefilter, block)) +
           output_tally_bytes(block_cells(block)) + sizeof(Moments);
}
