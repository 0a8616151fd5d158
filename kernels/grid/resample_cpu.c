/* Resampling at a grid, row by row: a row's sites are split into cells and fractions in vector registers. */
#include "kernels/grid/sample.h"

enum { WIDTH = RESAMPLE_CPU_WIDTH };

typedef struct {
    double at[3][WIDTH];
    int32_t cells[3][WIDTH];
    float fractions[3][WIDTH];
    int32_t outer[WIDTH]; /* not 0 for a site outside the sampler's `inner` */
} RowSites;

static void place_row(const ResampleGridArgs *args, int32_t left, int32_t y, int32_t z, RowSites *restrict row)
{
    memset(row->outer, 0, sizeof row->outer);
    for (int axis = 0; axis < 3; axis++) {
        const double *m = args->to_source.m[axis], per_x = m[0], per_y = m[1], per_z = m[2], origin = m[3];
        const uint32_t first = (uint32_t)args->sampler.inner.first[axis],
                       size = (uint32_t)args->sampler.inner.size[axis];
        VECTORIZE
        for (int x = 0; x < WIDTH; x++) {
            const double at = fma(per_z, z, fma(per_y, y, fma(per_x, left + x, origin)));
            row->at[axis][x] = at;
            row->cells[axis][x] = split_cell(at + SPLITTER);
            row->fractions[axis][x] = split_fraction(at + SPLITTER);
            row->outer[x] |= (uint32_t)row->cells[axis][x] - first >= size;
        }
    }
}

static __attribute__((noinline)) void sample_outer(const Sampler *sampler, const RowSites *row, int x, void *output,
                                                   int64_t index)
{
    double at[3] = {row->at[0][x], row->at[1][x], row->at[2][x]};
    if (sampler->order == 0) {
        sample_nearest(sampler, at, output, index);
        return;
    }
    const Sample sample = sampler->order == 1 ? sample_anywhere(sampler, 1, at) : sample_anywhere(sampler, 3, at);
    if (sample.owned)
        ((float *)output)[index] = sample.value;
}

SPECIALIZED void sample_row(const ResampleGridArgs *args, int order, const RowSites *row, int count, int64_t site)
{
    const Sampler sampler = args->sampler; /* which no store can alias */
    for (int x = 0; x < count; x++) {
        const int64_t index = (site + x) * sampler.output_stride;
        if (order == 0 || row->outer[x]) {
            sample_outer(&args->sampler, row, x, args->output, index);
            continue;
        }
        Split splits[3];
        UNROLL
        for (int axis = 0; axis < 3; axis++)
            splits[axis] = split_of(row->cells[axis][x], row->fractions[axis][x]);
        ((float *)args->output)[index] = sample_inner(&sampler, order, splits);
    }
}

/* Of each site's cell within what is held; 0 for an outer site. */
static void number_cells(const RowSites *row, Block held, uint32_t *restrict cells)
{
    VECTORIZE
    for (int x = 0; x < WIDTH; x++) {
        uint32_t cell = 0;
        UNROLL
        for (int axis = 2; axis >= 0; axis--)
            cell = cell * (uint32_t)held.size[axis] + ((uint32_t)row->cells[axis][x] - (uint32_t)held.first[axis]);
        cells[x] = row->outer[x] ? 0 : cell;
    }
}

/* Linear samples of plain floats: the corners are fetched in pairs along x, and blended in vector registers. */
static void blend_row(const ResampleGridArgs *args, const RowSites *row, int count, int64_t site)
{
    const Sampler *sampler = &args->sampler;
    const Block held = sampler->source.held;
    const int64_t down = held.size[0], deep = sampler->rank == 3 ? block_index(&held, 0, 0, 1) : 0;
    uint32_t cells[WIDTH];
    number_cells(row, held, cells);
    float pairs[WIDTH][2], lines[4][WIDTH], values[WIDTH];
    for (int i = 0; i < 4; i++) {
        const float *data = (const float *)sampler->source.data + i % 2 * down + i / 2 * deep;
        for (int x = 0; x < WIDTH; x++)
            memcpy(pairs[x], data + cells[x], sizeof pairs[x]);
        for (int x = 0; x < WIDTH; x++)
            lines[i][x] = lerp_between(pairs[x][0], pairs[x][1], split_of(0, row->fractions[0][x]));
    }
    int32_t any_outer = 0;
    for (int x = 0; x < WIDTH; x++) {
        const Split y = split_of(0, row->fractions[1][x]), z = split_of(0, row->fractions[2][x]);
        values[x] =
            lerp_between(lerp_between(lines[0][x], lines[1][x], y), lerp_between(lines[2][x], lines[3][x], y), z);
        any_outer |= row->outer[x];
    }
    const int64_t stride = sampler->output_stride;
    float *output = args->output;
    if (!any_outer && stride == 1) {
        memcpy(output + site, values, (size_t)count * sizeof *values);
        return;
    }
    for (int x = 0; x < count; x++)
        if (row->outer[x])
            sample_outer(sampler, row, x, output, (site + x) * stride);
        else
            output[(site + x) * stride] = values[x];
}

CPU_KERNEL(resample_rows, args, begin, end, 1)
{
    const Block *block = &args->tiling.block;
    const Sampler *sampler = &args->sampler;
    const bool blends = sampler->order == 1 && volume_is_plain_float(&sampler->source) &&
                        block_cells(sampler->inner) > 0 && block_cells(sampler->source.held) <= INT32_MAX;
    RowSites row;
    for (int64_t group = begin; group < end; group++) {
        const Block tile = tile_at(&args->tiling, group);
        for (int32_t z = tile.first[2]; z < tile.first[2] + tile.size[2]; z++)
            for (int32_t y = tile.first[1]; y < tile.first[1] + tile.size[1]; y++) {
                const int64_t site = block_index(block, tile.first[0], y, z);
                place_row(args, tile.first[0], block->first[1] + y, block->first[2] + z, &row);
                if (args->sampler.order == 0)
                    sample_row(args, 0, &row, tile.size[0], site);
                else if (blends)
                    blend_row(args, &row, tile.size[0], site);
                else if (args->sampler.order == 1)
                    sample_row(args, 1, &row, tile.size[0], site);
                else
                    sample_row(args, 3, &row, tile.size[0], site);
            }
    }
}
