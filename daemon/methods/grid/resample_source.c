#include "daemon/methods/grid/resample_source.h"

#include "daemon/engine/cache.h"
#include "kernels/grid/bricks.h"
#include "kernels/grid/cells.h"

static int row_axis(const Source *source)
{
    return source->sampler.rank - 1;
}

static int32_t row_count(const Source *source)
{
    return source->sampler.source.size[row_axis(source)];
}

static bool has_spline(const Source *source)
{
    return source->sampler.order == 3;
}

Status source_plan(Job *job, const SlabInput *input, Sampler sampler, Source *source)
{
    *source = (Source){input->array, is_worth_holding(job, input->array), input->volume};
    sampler.bounded = source->input.border == BORDER_CONSTANT;
    if (sampler.bounded)
        source->input.border = sampler.has_rim && sampler.order < 3 ? BORDER_NEAREST : BORDER_MIRROR;
    sampler.source = source->input;
    sampler.output_stride = source->input.channels;
    if (sampler.order == 3) {
        TRY(spline_plan(job->tuning, &job->arena, &source->input, &source->spline));
        sampler.source.dtype = DTYPE_F32;
        sampler.source.channels = 1;
        for (int axis = 0; axis < 3; axis++)
            sampler.source.size[axis] += 2 * source->spline.margin[axis];
    }
    source->sampler = sampler;
    return STATUS_OK;
}

static size_t window_bytes(const Source *source, int64_t rows)
{
    const int axis = row_axis(source);
    Block sampled = volume_whole(&source->sampler.source), read = volume_whole(&source->input);
    sampled.size[axis] = (int32_t)min_i64(rows + 2 * SAMPLER_HALO, sampled.size[axis]);
    read.size[axis] =
        (int32_t)min_i64(sampled.size[axis] + (has_spline(source) ? 2 * SPLINE_HALO : 0), read.size[axis]);
    size_t bytes = (size_t)block_cells(read) * volume_cell_bytes(&source->input);
    if (has_spline(source))
        bytes += (size_t)(block_cells(sampled) * source->input.channels) * sizeof(float) +
                 channel_as_floats_bytes(&source->input, read) + spline_bytes(&source->spline, read, sampled);
    return bytes;
}

size_t source_least_bytes(const Source *source)
{
    return window_bytes(source, 1);
}

size_t source_whole_bytes(const Source *source)
{
    return window_bytes(source, row_count(source));
}

Affine source_from_cells(const Source *source)
{
    const int32_t *margin = source->spline.margin;
    Affine shift = affine_scale_shift(1, dvec3(margin[0], margin[1], margin[2]));
    shift.m[2][2] = source->sampler.rank == 3;
    return shift;
}

RowRange source_all_rows(const Source *source)
{
    return (RowRange){0, row_count(source)};
}

RowRange source_rows_under(const Source *source, const Affine *to_source, Block block)
{
    DBox box = block_after(to_source, block);
    double low = dvec3_at(dbox_corner(box, 0), row_axis(source)),
           high = dvec3_at(dbox_corner(box, 7), row_axis(source));
    double last = row_count(source) - 1;
    bool folds = !source->sampler.bounded && source->input.border != BORDER_NEAREST;
    if (!(low <= high) || (folds && (low < 1 || high > last - 1)))
        return source_all_rows(source);
    return (RowRange){(int32_t)fmin(fmax(low - 1, 0), last), (int32_t)fmin(fmax(high + 1, 0), last) + 1};
}

static Status read_input(const Source *source, Block window, Volume *input)
{
    Compute *compute = source->job->compute;
    *input = source->input;
    if (source->worth_holding && source->window_rows == row_count(source))
        return cache_array(source->job, source->array, &input->data);
    void *memory;
    input->held = window;
    TRY(buffer_fetch(source->array->buffer));
    TRY(compute_alloc(compute, "source window", (size_t)block_cells(window) * volume_cell_bytes(input), &memory));
    input->data = memory;
    return upload_window(compute, compute->stream, source->array, input, memory);
}

/* The channels' coefficients lie one after the other. */
static Status prefilter(const Source *source, Volume *coefficients)
{
    Compute *compute = source->job->compute;
    const int axis = row_axis(source);
    Block block = coefficients->held;
    for (int i = 0; i < 3; i++)
        block.first[i] -= source->spline.margin[i];
    Block window = volume_window(&source->input, axis, block.first[axis], block.size[axis], SPLINE_HALO);
    Volume input;
    float *values;
    TRY(read_input(source, window, &input));
    TRY(DEVICE_NEW(compute, "spline coefficients", block_cells(block) * input.channels, &values));
    coefficients->data = values;
    compute_stage(compute, "prefilter");
    for (int64_t channel = 0; channel < input.channels; channel++) {
        int64_t mark = compute_mark(compute);
        Volume floats;
        TRY(channel_as_floats(compute, &input, channel, window, &floats));
        TRY(spline_coefficients(compute, &source->spline, &floats, block, values + channel * block_cells(block)));
        compute_free_since(compute, mark);
    }
    compute_stage(compute, "resample");
    return STATUS_OK;
}

static Block inner_cells(const Sampler *sampler)
{
    const int32_t before = sampler->order == 3, after = before + 1;
    Block inner = {.size = {1, 1, 1}};
    for (int axis = 0; axis < sampler->rank; axis++) {
        bool is_rows = axis == sampler->rank - 1;
        int32_t end = min_i(sampler->source.size[axis] - after, SAMPLER_INNER_LIMIT);
        inner.first[axis] = max_i(before, is_rows ? sampler->own_first : 0);
        inner.size[axis] = max_i((is_rows ? min_i(end, sampler->own_end) : end) - inner.first[axis], 0);
    }
    return inner;
}

static Status load_window(const Source *source, RowRange rows, Sampler *sampler)
{
    *sampler = source->sampler;
    sampler->own_first = rows.first;
    sampler->own_end = rows.end;
    sampler->inner = inner_cells(sampler);
    Volume *sampled = &sampler->source;
    sampled->held = volume_window(sampled, row_axis(source), rows.first, rows.end - rows.first, SAMPLER_HALO);
    return has_spline(source) ? prefilter(source, sampled) : read_input(source, sampled->held, sampled);
}

Status source_open(Source *source, Job *job, RowRange rows, size_t *spent_bytes)
{
    const size_t least = source_least_bytes(source), spare = job->granted_bytes - job->plan.min_bytes;
    int32_t fitting = 1, most = row_count(source);
    if (source_whole_bytes(source) - least <= spare)
        fitting = most;
    while (fitting < most) {
        int32_t tried = fitting + (most - fitting + 1) / 2;
        if (window_bytes(source, tried) - least <= spare / 2)
            fitting = tried;
        else
            most = tried - 1;
    }
    source->job = job;
    source->window_rows = fitting;
    source->loaded = (Sampler){0};
    *spent_bytes = window_bytes(source, fitting) - least;
    return rows.end - rows.first <= fitting ? load_window(source, rows, &source->loaded) : STATUS_OK;
}

static Status visit_channels(const Source *source, const Sampler *window, WindowFunction *visit, void *context)
{
    int64_t apart = has_spline(source) ? block_cells(window->source.held) : 1;
    for (int64_t channel = 0; channel < source->input.channels; channel++) {
        Sampler sampler = *window;
        sampler.source = volume_channel(window->source, channel * apart);
        TRY(visit(source->job->compute, &sampler, channel, context));
    }
    return STATUS_OK;
}

Status source_visit(const Source *source, RowRange rows, WindowFunction *visit, void *context)
{
    if (source_is_loaded(source))
        return visit_channels(source, &source->loaded, visit, context);
    Compute *compute = source->job->compute;
    for (int32_t first = rows.first; first < rows.end; first += source->window_rows) {
        int64_t mark = compute_mark(compute);
        Sampler window;
        TRY(compute_progress(compute, 0));
        TRY(load_window(source, (RowRange){first, min_i(first + source->window_rows, rows.end)}, &window));
        TRY(visit_channels(source, &window, visit, context));
        compute_free_since(compute, mark);
    }
    return STATUS_OK;
}
