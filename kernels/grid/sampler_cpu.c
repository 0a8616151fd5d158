/* Resampling at a grid, row by row: a row's sites are split into cells and fractions in vector registers. */
#include "kernels/grid/sample_site.h"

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

CPU_KERNEL(resample_rows, args, begin, end, 1)
{
    const Block *block = &args->march.block;
    RowSites row;
    for (int64_t group = begin; group < end; group++) {
        const Block tile = march_tile(&args->march, group);
        for (int32_t z = tile.first[2]; z < tile.first[2] + tile.size[2]; z++)
            for (int32_t y = tile.first[1]; y < tile.first[1] + tile.size[1]; y++) {
                const int64_t site = block_index(block, tile.first[0], y, z);
                place_row(args, tile.first[0], block->first[1] + y, block->first[2] + z, &row);
                if (args->sampler.order == 0)
                    sample_row(args, 0, &row, tile.size[0], site);
                else if (args->sampler.order == 1)
                    sample_row(args, 1, &row, tile.size[0], site);
                else
                    sample_row(args, 3, &row, tile.size[0], site);
            }
    }
}
