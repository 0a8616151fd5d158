#include "kernels/grid/tiling.h"

#include "kernels/backend/compute.h"

enum { LEAST_WIDTH = 32, LEAST_HEIGHT = 8, TALLY_GROUP_VALUES = 1 << 15 };

Tiling tiling_of(Block block, int32_t width, int32_t height, int32_t depth)
{
    Tiling tiling = {.block = block, .tile = {width, height, depth}};
    for (int axis = 0; axis < 3; axis++)
        tiling.tiles[axis] = (int32_t)divide_up(block.size[axis], tiling.tile[axis]);
    return tiling;
}

static void collect_partials(Compute *compute, Moments *partials, int64_t count, FloatOutput *target)
{
    MergePartialsArgs args = {partials, count, target->moments};
    LAUNCH(compute, merge_partials, 1, &args);
    compute_free(compute, partials);
    target->tallied = true;
}

Status launch_tiles(Compute *compute, Kernel *kernel, const void *args, Tiling *tiling, TileShape shape,
                    FloatOutput *target)
{
    const Block block = tiling->block;
    int64_t tiles = divide_up(block.size[0], shape.width) * divide_up(block.size[1], shape.height);
    int64_t cuts = max_i64(shape.groups / tiles, 1);
    int64_t depth = divide_up(divide_up(block.size[2], cuts), shape.least_depth) * shape.least_depth;
    *tiling = tiling_of(block, shape.width, shape.height, (int32_t)depth);
    const int64_t groups = tile_count(tiling);
    if (target->moments)
        TRY(transfer_alloc(compute, "partial moments", (size_t)groups * sizeof(Moments), &tiling->partials));
    compute_launch(compute, kernel, args, groups);
    if (target->moments)
        collect_partials(compute, tiling->partials, groups, target);
    return STATUS_OK;
}

size_t tiling_bytes(Block block)
{
    int64_t tiles = divide_up(block.size[0], LEAST_WIDTH) * divide_up(block.size[1], LEAST_HEIGHT);
    return (size_t)min_i64(tiles * block.size[2], max_i64(tiles, TILE_GROUPS)) * sizeof(Moments);
}

static int64_t tally_groups(int64_t count)
{
    return min_i64(divide_up(count, TALLY_GROUP_VALUES), TILE_GROUPS);
}

Status output_tally(Compute *compute, FloatOutput *target, int64_t count)
{
    if (target->tallied)
        return STATUS_OK;
    compute_stage(compute, "summary");
    MomentsArgs args = {target->values, false, count, .groups = (int)tally_groups(count)};
    TRY(DEVICE_NEW(compute, "partial moments", args.groups, &args.partials));
    compute_fill(compute, args.partials, 0, output_tally_bytes(count));
    LAUNCH(compute, gather_moments, args.groups, &args);
    collect_partials(compute, args.partials, args.groups, target);
    return STATUS_OK;
}

size_t output_tally_bytes(int64_t count)
{
    return (size_t)tally_groups(count) * sizeof(Moments);
}
