#include "kernels/grid/march_launch.h"

#include "kernels/backend/compute.h"

enum { LEAST_WIDTH = 32, LEAST_HEIGHT = 8, MOST_GROUPS = 8192, TALLY_GROUP_VALUES = 1 << 15 };

March march_in_tiles(Block block, int32_t width, int32_t height, int32_t depth)
{
    March march = {.block = block, .tile = {width, height, depth}};
    for (int axis = 0; axis < 3; axis++)
        march.tiles[axis] = (int32_t)divide_up(block.size[axis], march.tile[axis]);
    return march;
}

Status march_begin(Compute *compute, Block block, MarchShape shape, const FloatOutput *target, March *march)
{
    int64_t tiles = divide_up(block.size[0], shape.width) * divide_up(block.size[1], shape.height);
    int64_t cuts = max_i64(shape.groups / tiles, 1);
    int64_t depth = divide_up(divide_up(block.size[2], cuts), shape.least_depth) * shape.least_depth;
    *march = march_in_tiles(block, shape.width, shape.height, (int32_t)depth);
    size_t bytes = (size_t)march_groups(march) * sizeof(Moments);
    return target->figures ? transfer_alloc(compute, "partial figures", bytes, &march->partials) : STATUS_OK;
}

void march_end(Compute *compute, const March *march, FloatOutput *target)
{
    if (!march->partials)
        return;
    MergePartialsArgs args = {march->partials, march_groups(march), target->figures};
    LAUNCH(compute, merge_partials, 1, &args);
    compute_free(compute, march->partials);
    target->tallied = true;
}

size_t march_bytes(Block block)
{
    int64_t tiles = divide_up(block.size[0], LEAST_WIDTH) * divide_up(block.size[1], LEAST_HEIGHT);
    return (size_t)min_i64(tiles * block.size[2], max_i64(tiles, MOST_GROUPS)) * sizeof(Moments);
}

static int64_t tally_groups(int64_t count)
{
    return min_i64(divide_up(count, TALLY_GROUP_VALUES), MOST_GROUPS);
}

Status output_tally(Compute *compute, FloatOutput *target, int64_t count)
{
    if (target->tallied)
        return STATUS_OK;
    compute_stage(compute, "summary");
    March march = {.tiles = {(int32_t)tally_groups(count), 1, 1}};
    TRY(DEVICE_NEW(compute, "partial figures", march_groups(&march), &march.partials));
    compute_fill(compute, march.partials, 0, output_tally_bytes(count));
    MomentsArgs args = {target->values, false, count, march.partials, march.tiles[0]};
    LAUNCH(compute, gather_moments, args.groups, &args);
    march_end(compute, &march, target);
    return STATUS_OK;
}

size_t output_tally_bytes(int64_t count)
{
    return (size_t)tally_groups(count) * sizeof(Moments);
}
