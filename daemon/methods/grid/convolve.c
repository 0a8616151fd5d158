#include "daemon/methods/grid/grid_input.h"
#include "kernels/grid/cells.h"
#include "kernels/grid/convolution.h"

/* As scipy.ndimage.gaussian_filter cuts it off. */
static const double GAUSSIAN_REACH = 4;

/* The FFT's tiles may take a quarter of the device's memory. */
enum { FFT_SHARE = 4 };

static Status gaussian_line(Arena *arena, double sigma, Line *line)
{
    int32_t radius = (int32_t)(GAUSSIAN_REACH * sigma + 0.5);
    double *weights, sum = 0;
    TRY(ARENA_NEW(arena, 2 * (size_t)radius + 1, &weights));
    for (int32_t i = -radius; i <= radius; i++)
        sum += weights[radius + i] = i ? exp(-0.5 * (i / sigma) * (i / sigma)) : 1;
    for (int32_t i = 0; i <= 2 * radius; i++)
        weights[i] /= sum;
    *line = (Line){weights, radius};
    return STATUS_OK;
}

static Status plan_gaussian(Job *job, const Array *sigma, const Volume *input, int rank, Convolution *convolution)
{
    int64_t count = array_count(sigma);
    if (count != 1 && count != rank)
        return INVALID("must be one number, or %d for this grid, not %s", rank, array_shape_text(sigma).text);
    Line lines[3];
    for (int axis = 0; axis < 3; axis++)
        TRY(gaussian_line(&job->arena, axis < rank ? array_get(sigma, count == 1 ? 0 : rank - 1 - axis) : 0,
                          &lines[axis]));
    return convolution_of_lines(job->tuning, &job->arena, lines, input, convolution);
}

static Status plan_kernel(Job *job, const Array *kernel, const Volume *input, int rank, Convolution *convolution)
{
    if (kernel->rank != rank)
        return INVALID("has the shape %s, but the grid is %dD; give it %d axes, of length 1 where it should not reach",
                       array_shape_text(kernel).text, rank, rank);
    if (array_count(kernel) == 0 || array_count(kernel) > VOLUME_LONGEST_AXIS)
        return INVALID("has the shape %s, but must have from 1 to %d weights", array_shape_text(kernel).text,
                       VOLUME_LONGEST_AXIS);
    TRY(array_require_finite(kernel)); /* as float32 too */
    Volume weights = field_volume(kernel, rank);
    return convolution_of_kernel(job->tuning, &job->arena, array_data(kernel), weights.size, input,
                                 job->device->budget / FFT_SHARE, convolution);
}

static Status convolve_slab(Compute *compute, Slab *slab, const void *convolution)
{
    const Volume *input = &slab->inputs[0];
    FloatOutput one_channel = {0}, *output = input->channels == 1 ? &slab->summarized : &one_channel;
    if (input->channels > 1)
        TRY(DEVICE_NEW(compute, "one channel", block_cells(slab->block), &one_channel.values));
    for (int64_t channel = 0; channel < input->channels; channel++) {
        int64_t mark = compute_mark(compute);
        Volume floats;
        TRY(channel_as_floats(compute, input, channel, slab->windows[0], &floats));
        TRY(convolution_run(compute, convolution, &floats, slab->block, output));
        if (input->channels > 1)
            TRY(floats_into_channel(compute, output->values, slab->block, input->channels,
                                    slab->summarized.values + channel));
        compute_free_since(compute, mark);
    }
    return STATUS_OK;
}

static size_t convolve_scratch_bytes(const Slab *slab, const void *convolution)
{
    size_t one_channel = slab->inputs[0].channels > 1 ? (size_t)block_cells(slab->block) * sizeof(float) : 0;
    return one_channel + channel_as_floats_bytes(&slab->inputs[0], slab->windows[0]) +
           convolution_bytes(convolution, slab->block);
}

static Status convolve_plan(Job *job, const ConvolveRequest *request)
{
    bool has_kernel = array_given(&request->kernel);
    if (has_kernel == array_given(&request->sigma))
        return INVALID_FIELD("kernel", "give either `kernel` or `sigma`%s", has_kernel ? ", not both" : "");
    SlabQuery query;
    Convolution *convolution;
    TRY(grid_query(&request->input, &query));
    TRY(ARENA_NEW(&job->arena, 1, &convolution));
    SlabInput *input = &query.inputs[0];
    input->volume.border = (Border)request->border;
    input->volume.border_value = request->border == BORDER_CONSTANT ? (float)request->border_value : 0;
    if (has_kernel)
        TRY_FIELD("kernel", plan_kernel(job, &request->kernel, &input->volume, query.grid.rank, convolution));
    else
        TRY_FIELD("sigma", plan_gaussian(job, &request->sigma, &input->volume, query.grid.rank, convolution));

    input->halo = convolution->taps.reach[input->axis];
    query.outputs[0].dtype = DTYPE_F32;
    query.run = convolve_slab;
    query.scratch_bytes = convolve_scratch_bytes;
    query.context = convolution;
    query.cell_ns = convolution_cell_ns(convolution) * (double)input->volume.channels;
    return slabs_plan(job, &query);
}

SLAB_HANDLER(convolve, ConvolveRequest);
