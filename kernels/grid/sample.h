/* The arithmetic of one sample, which the kernels of sampler.h and bricks.h share. */
#pragma once

#include "kernels/grid/move.h"
#include "kernels/grid/sampler.h"
#include "kernels/math/interpolate.h"

/* A site within this many cells of a centre counts as on it, and likewise as inside the grid. */
#define SLACK 1e-6
#define RIM_SLACK 1e-5

/* Adding this to a double below SAMPLER_INNER_LIMIT leaves its floor in the high 32 bits, and its fraction in the low.
 */
#define SPLITTER (0x1.8p20 + SLACK)

/* Where a site is along one axis. On a centre, the last tap has no weight, and a NaN there must not spoil the sample.
 */
typedef struct {
    int32_t cell;
    float t;
    bool between;
} Split;

DEVICE uint64_t double_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* These take a coordinate plus SPLITTER apart by its bits, since a GPU converts between number types slowly. A
 * coordinate beyond the limit gives a wrong cell, but one that is beyond the limit too. */
DEVICE int32_t split_cell(double sum)
{
    return (int32_t)((uint32_t)(double_bits(sum) >> 32) - (uint32_t)(double_bits(SPLITTER) >> 32));
}

DEVICE float split_fraction(double sum)
{
    return float_from_bits(float_bits(1) | (uint32_t)double_bits(sum) >> 9) - (float)(1 + SLACK);
}

DEVICE Split split_of(int32_t cell, float t)
{
    Split made = {cell, t, t > (float)SLACK};
    return made;
}

DEVICE Split split(double sum)
{
    return split_of(split_cell(sum), split_fraction(sum));
}

DEVICE float lerp_between(float from, float to, Split at)
{
    float blend = lerp_f(from, to, at.t);
    return at.between ? blend : from;
}

/* `cell` is the one below the site, and `x`, `y` and `z` are the elements from there to its neighbours. */
SPECIALIZED float linear_at(Dtype dtype, const void *cell, int64_t x, int64_t y, int64_t z, const Split at[3])
{
    float lines[4];
    UNROLL
    for (int i = 0; i < 4; i++) {
        int64_t first = i % 2 * y + i / 2 * z;
        lines[i] =
            lerp_between((float)dtype_load(dtype, cell, first), (float)dtype_load(dtype, cell, first + x), at[0]);
    }
    return lerp_between(lerp_between(lines[0], lines[1], at[1]), lerp_between(lines[2], lines[3], at[1]), at[2]);
}

/* Weighs four rows of four taps, `apart` from each other. */
SPECIALIZED Quad weigh_rows(const float *first, int64_t apart, const float weights[4], Split at)
{
    const float *last = first + (at.between ? 3 : 2) * apart;
    Quad sums;
    VECTORIZE
    for (int i = 0; i < 4; i++)
        sums.at[i] =
            fmaf(weights[3], last[i],
                 fmaf(weights[2], first[2 * apart + i], fmaf(weights[1], first[apart + i], weights[0] * first[i])));
    return sums;
}

/* Along x last, so that the CPU takes four taps at once. */
SPECIALIZED float cubic_at(const float *cell, int64_t row, int64_t plane, int rank, const Split at[3])
{
    float weights[3][4];
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        bspline_weights(at[axis].t, weights[axis]);
    Quad line;
    if (rank == 2) {
        line = weigh_rows(cell - 1 - row, row, weights[1], at[1]);
    } else {
        Quad planes[4];
        UNROLL
        for (int k = 0; k < 4; k++)
            planes[k] =
                weigh_rows(cell - 1 - row + (k == 3 && !at[2].between ? 1 : k - 1) * plane, row, weights[1], at[1]);
        VECTORIZE
        for (int i = 0; i < 4; i++)
            line.at[i] = fmaf(weights[2][3], planes[3].at[i],
                              fmaf(weights[2][2], planes[2].at[i],
                                   fmaf(weights[2][1], planes[1].at[i], weights[2][0] * planes[0].at[i])));
    }
    const float *x = weights[0], last = at[0].between ? x[3] * line.at[3] : 0;
    return fmaf(x[2], line.at[2], fmaf(x[1], line.at[1], fmaf(x[0], line.at[0], last)));
}

/* The source's coordinates of a column of the result's cells at z = 0, and then at any z. */
DEVICE void column_foot(const Affine *to_source, double x, double y, double foot[3])
{
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        foot[axis] = fma(to_source->m[axis][1], y, fma(to_source->m[axis][0], x, to_source->m[axis][3]));
}

DEVICE void column_point(const Affine *to_source, const double foot[3], double z, double at[3])
{
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        at[axis] = fma(to_source->m[axis][2], z, foot[axis]);
}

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
    double reach = sampler->has_rim ? 0.5 + RIM_SLACK : SLACK;
    if (!isfinite(*at) || (sampler->bounded && (*at < -reach || *at > last + reach)))
        return false;
    if ((sampler->bounded && !sampler->has_rim) || border == BORDER_NEAREST) {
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

/* The sample at a site whose cell is in the sampler's `inner` block. */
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

SPECIALIZED Sample sample_between(const Sampler *sampler, int order, double at[3])
{
    Split splits[3];
    bool inner = true;
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        splits[axis] = split(at[axis] + SPLITTER);
        inner &=
            (uint32_t)splits[axis].cell - (uint32_t)sampler->inner.first[axis] < (uint32_t)sampler->inner.size[axis];
    }
    if (!inner)
        return sample_anywhere(sampler, order, at);
    Sample sample = {sample_inner(sampler, order, splits), true};
    return sample;
}

/* Writes the sample at a site, if this window owns it. */
SPECIALIZED void sample_into(const Sampler *sampler, int order, double at[3], void *output, int64_t site, Tally *tally)
{
    if (order == 0) {
        sample_nearest(sampler, at, output, site * sampler->output_stride);
        return;
    }
    Sample sample = sample_between(sampler, order, at);
    if (sample.owned)
        ((float *)output)[site * sampler->output_stride] = sample.value;
    tally_add(tally, sample.value);
}
