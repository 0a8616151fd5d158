#include "kernels/grid/cells.h"

#include "kernels/backend/compute.h"

#define MOVE_ENTRY(bits) GPU_ONLY_KERNEL(move_tiles_##bits)
EACH_WORD(MOVE_ENTRY)
GPU_ONLY_KERNEL(move_words)

CellView view_cells(const void *data, size_t cell_bytes, Block held, const int32_t cell[3])
{
    int64_t index = block_index(&held, cell[0] - held.first[0], cell[1] - held.first[1], cell[2] - held.first[2]);
    return (CellView){(uint8_t *)data + (size_t)index * cell_bytes, {1, held.size[0], block_index(&held, 0, 0, 1)}};
}

Status move_cells(Compute *compute, CellView from, CellView to, const int32_t size[3], size_t cell_bytes,
                  FloatOutput *target)
{
    Block block = {.size = {size[0], size[1], size[2]}};
    MoveArgs args = {.tiling.block = block, .from = from.first, .to = to.first, .word_bytes = sizeof(uint64_t)};
    memcpy(args.from_stride, from.stride, sizeof from.stride);
    memcpy(args.to_stride, to.stride, sizeof to.stride);
    while (cell_bytes % (size_t)args.word_bytes)
        args.word_bytes /= 2;
    args.cell_words = (int64_t)cell_bytes / args.word_bytes;
    if (!compute->tuning->has_warps) {
        args.tiling = tiling_of(block, MOVE_CPU_WIDTH, MOVE_TILE, 1);
        LAUNCH(compute, move_rows, tile_count(&args.tiling), &args);
    } else if (args.cell_words > 1) {
        LAUNCH(compute, move_words, block_cells(block) * args.cell_words, &args);
    } else {
#define MOVE_BY_BYTES(bits) [(bits) / 8] = &kernel_move_tiles_##bits,
        static Kernel *const by_bytes[] = {EACH_WORD(MOVE_BY_BYTES)};
        const TileShape shape = {MOVE_TILE, MOVE_TILE, 1, TILE_GROUPS};
        TRY(launch_tiles(compute, by_bytes[args.word_bytes], &args, &args.tiling, shape, target));
    }
    return STATUS_OK;
}

Status channel_as_floats(Compute *compute, const Volume *input, int64_t channel, Block window, Volume *floats)
{
    *floats = *input;
    if (volume_is_plain_float(input))
        return STATUS_OK;
    ToFloatsArgs args = {volume_channel(*input, channel), window};
    TRY(DEVICE_NEW(compute, "input as floats", block_cells(window), &args.output));
    LAUNCH(compute, cells_to_floats, block_cells(window), &args);
    floats->data = args.output;
    floats->dtype = DTYPE_F32;
    floats->channels = 1;
    floats->held = window;
    return STATUS_OK;
}

size_t channel_as_floats_bytes(const Volume *input, Block window)
{
    return volume_is_plain_float(input) ? 0 : (size_t)block_cells(window) * sizeof(float);
}

Status floats_into_channel(Compute *compute, const float *floats, Block block, int64_t channels, float *to)
{
    CellView packed = view_cells(floats, sizeof *floats, block, block.first), spread = {(uint8_t *)to};
    for (int axis = 0; axis < 3; axis++)
        spread.stride[axis] = packed.stride[axis] * channels;
    return move_cells(compute, packed, spread, block.size, sizeof *floats, &(FloatOutput){0});
}
