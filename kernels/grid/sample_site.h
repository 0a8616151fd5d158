/* A sampler's value at one site, wherever that is. */
#pragma once

#include "kernels/grid/cells.h"
#include "kernels/grid/sample.h"

typedef struct {
    float value;
    bool owned;
} Sample;

/* Brings a coordinate into the grid, or to within a cell of it. False if it has no answer. */
DEVICE bool fold(const Sampler *sampler, int axis, double *at)
{
    Border border = sampler->source.border;
    double last = sampler->source.size[axis] - 1, period = border_period(border, sampler->source.size[axis]);
    if (*at >= 0 && *at <= last)
        return true;
    if (!isfinite(*at) || (sampler->bounded && (*at < -SLACK || *at > last + SLACK)))
        return false;
    if (sampler->bounded || border == BORDER_NEAREST) {
        *at = *at < 0 ? 0 : last;
        return true;
    }
    double shift = border == BORDER_REFLECT ? 0.5 : 0, within = fmod(*at + shift, period);
    within += within < 0 ? period : 0;
    /* SciPy does not fold this tie, and so rounds it the other way. */
    bool stays = border == BORDER_WRAP || (border == BORDER_MIRROR && *at > 0 && within == last + 0.5);
    *at = (!stays && within > period / 2 ? period - within : within) - shift;
    return true;
}

DEVICE bool fold_point(const Sampler *sampler, double at[3])
{
    at[2] = sampler->rank == 3 ? at[2] : 0;
    return fold(sampler, 0, &at[0]) && fold(sampler, 1, &at[1]) && fold(sampler, 2, &at[2]);
}

DEVICE bool owns(const Sampler *sampler, const double at[3])
{
    int32_t last = sampler->source.size[sampler->rank - 1] - 1;
    int32_t row = max_i(min_i((int32_t)(sampler->rank == 3 ? at[2] : at[1]), last), 0);
    return row >= sampler->own_first && row < sampler->own_end;
}

/* One axis's taps: only those with a weight, so that a NaN beside an exact hit does not spoil it. */
typedef struct {
    int32_t first, count;
    float weights[4];
} AxisTaps;

DEVICE AxisTaps axis_taps(int order, double at, int32_t size)
{
    double cell = floor(at + SLACK);
    float t = at - cell < SLACK ? 0 : (float)(at - cell);
    AxisTaps taps = {(int32_t)cell, t > 0 && size > 1 ? 2 : 1, {size > 1 ? 1 - t : 1, t, 0, 0}};
    if (order == 3 && size > 1) {
        bspline_weights(t, taps.weights);
        taps.first -= 1;
        taps.count += 2;
    }
    return taps;
}

SPECIALIZED Sample sample_anywhere(const Sampler *sampler, int order, double at[3])
{
    const Volume *source = &sampler->source;
    Sample sample = {isfinite(at[0] + at[1] + at[2]) ? (float)sampler->outside : NAN, true};
    if (!fold_point(sampler, at))
        return sample;
    sample.value = 0;
    sample.owned = owns(sampler, at);
    if (!sample.owned)
        return sample;
    AxisTaps taps[3];
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        taps[axis] = axis_taps(order, at[axis], source->size[axis]);
    int32_t columns[4];
    UNROLL
    for (int i = 0; i <= order; i++)
        columns[i] = volume_slot(source, 0, taps[0].first + i);
    for (int k = 0; k < taps[2].count && sample.value == sample.value; k++) {
        float plane = 0;
        for (int j = 0; j < taps[1].count; j++) {
            int64_t row = volume_index(source, 0, taps[1].first + j, taps[2].first + k);
            float line = 0;
            UNROLL
            for (int i = 0; i <= order; i++)
                if (i < taps[0].count)
                    line = fmaf(taps[0].weights[i],
                                (float)dtype_load(source->dtype, source->data, (row + columns[i]) * source->channels),
                                line);
            plane = fmaf(taps[1].weights[j], line, plane);
        }
        sample.value = fmaf(taps[2].weights[k], plane, sample.value);
    }
    return sample;
}

DEVICE void sample_nearest(const Sampler *sampler, double at[3], void *output, int64_t index)
{
    const Volume *source = &sampler->source;
    int bytes = dtype_size(source->dtype);
    bool is_site = isfinite(at[0] + at[1] + at[2]);
    if (!fold_point(sampler, at)) {
        dtype_store(source->dtype, output, index, is_site ? sampler->outside : dtype_is_float(source->dtype) ? NAN : 0);
    } else if (owns(sampler, at)) {
        int64_t cell =
            volume_index(source, (int32_t)floor(at[0] + 0.5), (int32_t)floor(at[1] + 0.5), (int32_t)floor(at[2] + 0.5));
        bits_store(bytes, output, index, bits_load(bytes, source->data, cell * source->channels));
    }
}

/* From one of the sampler's `inner` cells. */
SPECIALIZED float sample_inner(const Sampler *sampler, int order, const Split splits[3])
{
    const Volume *source = &sampler->source;
    const int32_t *held = source->held.first;
    const int64_t cell =
        block_index(&source->held, splits[0].cell - held[0], splits[1].cell - held[1], splits[2].cell - held[2]);
    const int64_t row = source->held.size[0], plane = sampler->rank == 3 ? block_index(&source->held, 0, 0, 1) : 0,
                  channels = source->channels;
    if (order == 3)
        return cubic_at((const float *)source->data + cell, row, plane, sampler->rank, splits);
    if (volume_is_plain_float(source))
        return linear_at(DTYPE_F32, (const float *)source->data + cell, 1, row, plane, splits);
    return linear_at(source->dtype, (const uint8_t *)source->data + cell * volume_cell_bytes(source), channels,
                     row * channels, plane * channels, splits);
}
