/* Sampling with taps that are read straight from memory: at any sites, and at a GPU's tiles of a grid. */
#include "kernels/grid/sample.h"

/* A warp takes a patch of cells, whose taps lie closer together than those of a row. */
enum { PATCH_WIDTH = 8, PATCH_THREADS = PATCH_WIDTH * (int)RESAMPLE_TILE_HEIGHT };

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

KERNEL(resample_sites, args, thread)
{
    Site site;
    if (!site_load(&args->chunk, thread, &site))
        return;
    double at[3] = {site.asked ? site.exact.x : NAN, site.exact.y, site.exact.z};
    Tally unused = tally_empty();
    if (args->sampler.order == 0)
        sample_into(&args->sampler, 0, at, args->output, site.slot, &unused);
    else if (args->sampler.order == 1)
        sample_into(&args->sampler, 1, at, args->output, site.slot, &unused);
    else
        sample_into(&args->sampler, 3, at, args->output, site.slot, &unused);
}

typedef struct {
    Tally tallies[TILE_THREADS];
} ResampleShared;

SPECIALIZED void resample_column(const ResampleGridArgs *args, int order, const Block *tile, int32_t x, int32_t y,
                                 Tally *tally)
{
    const Block *block = &args->tiling.block;
    double foot[3], at[3], z = block->first[2] + tile->first[2];
    column_foot(&args->to_source, x, block->first[1] + y, foot);
    int64_t site = block_index(block, x, y, tile->first[2]);
    for (int32_t step = 0; step < tile->size[2]; step++) {
        column_point(&args->to_source, foot, z, at);
        sample_into(&args->sampler, order, at, args->output, site, tally);
        site += block_index(block, 0, 0, 1);
        z += 1;
    }
}

SPECIALIZED void resample_tile(const ResampleGridArgs *args, int order, int64_t group, Tally *tallies)
{
    const int group_threads = TILE_THREADS;
    const Block tile = tile_at(&args->tiling, group);
    FOR_EACH_THREAD (thread) {
        Tally tally = tally_empty();
        int x = thread / PATCH_THREADS * PATCH_WIDTH + thread % PATCH_WIDTH;
        for (int y = thread % PATCH_THREADS / PATCH_WIDTH; y < tile.size[1] && x < tile.size[0];
             y += RESAMPLE_TILE_HEIGHT)
            resample_column(args, order, &tile, tile.first[0] + x, tile.first[1] + y, &tally);
        tallies[thread] = tally;
    }
    merge_tallies(&args->tiling, group, tallies);
}

#define DEFINE_RESAMPLE(name, order)                                                \
    PACKED_GROUP_KERNEL(name, args, group, TILE_THREADS, 3, ResampleShared, shared) \
    {                                                                               \
        resample_tile(args, order, group, shared->tallies);                         \
    }
DEFINE_RESAMPLE(resample_nearest, 0)
DEFINE_RESAMPLE(resample_linear, 1)
DEFINE_RESAMPLE(resample_cubic, 3)
