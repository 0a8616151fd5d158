#include "kernels/grid/taps.h"

#include "kernels/backend/compute.h"

/* The cells that one of the CPU's threads keeps in its cache between two passes. */
enum { LAYER_CELLS = 1 << 17 };

/* The CPU's are long where the taps reach, so that each copies little more than its own cells. */
static Tiling cut_tiles(const Tuning *tuning, Block block, const int32_t reach[3])
{
    if (tuning->has_warps)
        return tiling_of(block, TAPS_GPU_WIDTH, 1, 1);
    int32_t height = !reach[2] ? TAPS_CPU_ROWS : reach[1] ? 2 * TAPS_CPU_BAND : TAPS_CPU_BAND;
    return tiling_of(block, TAPS_CPU_WIDTH, height, TAPS_CPU_ROWS / height);
}

/* Launches a few tiles at a time, so that a long convolution can be stopped. */
static Status run_pass(Compute *compute, const TapList *list, TapsArgs args)
{
    args.tap_count = list->count;
    TRY(compute_upload_new(compute, "taps", list->taps, (size_t)list->count * sizeof(Tap), &args.taps));
    int64_t tiles = tile_count(&args.tiling);
    int64_t products = max_i64(list->count, 1) * block_cells(tile_at(&args.tiling, 0));
    int64_t each = max_i64(divide_up(compute->tuning->tap_products, products), compute->tuning->processors);
    for (; args.first_tile < tiles; args.first_tile += each) {
        if (args.first_tile > 0)
            TRY(compute_wait(compute));
        TRY(compute_progress(compute, 0));
        LAUNCH(compute, apply_taps, min_i64(each, tiles - args.first_tile), &args);
    }
    compute_free(compute, args.taps);
    return STATUS_OK;
}

/* Makes the output of a line's pass the input of the next. Along that line's axis it is numbered as the target is. */
static void follow_pass(const TapList *list, const TapsArgs *pass, Volume *input, Block *block)
{
    double sum = 0;
    for (int64_t i = 0; i < list->count; i++)
        sum += list->taps[i].weight;
    input->border_value = (float)(sum * input->border_value);
    input->data = pass->output;
    input->held = pass->tiling.block;
    input->size[list->axis] = block->size[list->axis];
    input->held.first[list->axis] = block->first[list->axis] = 0;
}

/* Passes write to `between` and `output` in turn, and end in `output`. Each covers the whole of the axes still to come.
 */
static Status run_passes(Compute *compute, const TapPasses *taps, Volume input, Block block, float *between,
                         float *output)
{
    const int count = taps->pass_count;
    for (int pass = 0; pass < count; pass++) {
        const TapList *list = &taps->passes[pass];
        TapsArgs args = {.input = input, .tiling.block = block, .output = (count - pass) % 2 ? output : between};
        for (int axis = 0; axis < 3; axis++)
            args.reach[axis] = !taps->separable || axis == list->axis ? taps->reach[axis] : 0;
        for (int later = pass + 1; later < count; later++) {
            int axis = taps->passes[later].axis;
            args.tiling.block.first[axis] = 0;
            args.tiling.block.size[axis] = input.size[axis];
        }
        args.tiling = cut_tiles(compute->tuning, args.tiling.block, args.reach);
        TRY(run_pass(compute, list, args));
        follow_pass(list, &args, &input, &block);
    }
    return STATUS_OK;
}

/* The CPU takes the block in layers, so that each pass finds the output of the one before in the cache. No later pass
 * reaches along the first one's axis, so the layers need not overlap. */
Status taps_run(Compute *compute, const TapPasses *taps, Volume input, Block block, float *output)
{
    if (taps->pass_count == 1)
        return run_passes(compute, taps, input, block, NULL, output);
    const int axis = taps->passes[0].axis;
    const int32_t size = block.size[axis];
    const int64_t area = block_cells(block) / size;
    int64_t depth = size;
    if (!compute->tuning->has_warps && (axis == 2 || block.size[2] == 1)) {
        int64_t tile = axis == 2 ? TAPS_CPU_ROWS / TAPS_CPU_BAND : TAPS_CPU_ROWS;
        depth = min_i64(tile * divide_up((int64_t)LAYER_CELLS * compute->tuning->processors, tile * area), size);
    }
    float *between;
    TRY(DEVICE_NEW(compute, "between passes", depth * area, &between));
    for (int64_t done = 0; done < size; done += depth) {
        Block layer = block;
        layer.first[axis] += (int32_t)done;
        layer.size[axis] = (int32_t)min_i64(depth, size - done);
        TRY(run_passes(compute, taps, input, layer, between, output + done * area));
    }
    compute_free(compute, between);
    return STATUS_OK;
}
