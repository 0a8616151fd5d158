/* Resampling at a grid, with taps that are read straight from memory. A thread follows a column of cells along z. */
#include "kernels/grid/sample.h"
#include "kernels/grid/tiling_gpu.h"

/* A warp takes a patch of cells, whose taps lie closer together than those of a row. */
enum { PATCH_WIDTH = 8, PATCH_THREADS = PATCH_WIDTH * (int)RESAMPLE_TILE_HEIGHT };

typedef struct {
    Tally tallies[TILE_THREADS];
} ResampleShared;

DEVICE void resample_column(const ResampleGridArgs *args, int order, const Block *tile, int32_t x, int32_t y,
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

DEVICE void resample_tile(const ResampleGridArgs *args, int order, int64_t group, Tally *tallies)
{
    const int thread = threadIdx.x;
    const Block tile = tile_at(&args->tiling, group);
    Tally tally = tally_empty();
    int x = thread / PATCH_THREADS * PATCH_WIDTH + thread % PATCH_WIDTH;
    for (int y = thread % PATCH_THREADS / PATCH_WIDTH; y < tile.size[1] && x < tile.size[0]; y += RESAMPLE_TILE_HEIGHT)
        resample_column(args, order, &tile, tile.first[0] + x, tile.first[1] + y, &tally);
    merge_tallies(&args->tiling, group, tally, tallies);
}

#define DEFINE_RESAMPLE(name, order)                                                \
    PACKED_GROUP_KERNEL(name, args, group, TILE_THREADS, 3, ResampleShared, shared) \
    {                                                                               \
        resample_tile(args, order, group, shared->tallies);                         \
    }
DEFINE_RESAMPLE(resample_nearest, 0)
DEFINE_RESAMPLE(resample_linear, 1)
DEFINE_RESAMPLE(resample_cubic, 3)
