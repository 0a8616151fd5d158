#include "kernels/grid/cells_launch.h"

#include "kernels/grid/cells.h"

CellView view_cells(const void *data, size_t cell_bytes, Block held, const int32_t cell[3])
{
    int64_t index = block_index(&held, cell[0] - held.first[0], cell[1] - held.first[1], cell[2] - held.first[2]);
    return (CellView){(uint8_t *)data + (size_t)index * cell_bytes, {1, held.size[0], block_index(&held, 0, 0, 1)}};
}

Status move_cells(Compute *compute, CellView from, CellView to, const int32_t size[3], size_t cell_bytes,
                  FloatOutput *target)
{
    static Kernel *const by_word_bytes[] = {[1] = &kernel_move_tiles_8,
                                            [2] = &kernel_move_tiles_16,
                                            [4] = &kernel_move_tiles_32,
                                            [8] = &kernel_move_tiles_64};
    Block block = {.size = {size[0], size[1], size[2]}};
    MoveArgs args = {.march.block = block, .from = from.first, .to = to.first, .word_bytes = sizeof(uint64_t)};
    memcpy(args.from_stride, from.stride, sizeof from.stride);
    memcpy(args.to_stride, to.stride, sizeof to.stride);
    while (cell_bytes % (size_t)args.word_bytes)
        args.word_bytes /= 2;
    args.cell_words = (int64_t)cell_bytes / args.word_bytes;
    if (!compute->tuning->has_warps) {
        args.march = march_in_tiles(block, MOVE_CPU_WIDTH, MOVE_TILE, 1);
        LAUNCH(compute, move_rows, march_groups(&args.march), &args);
        return STATUS_OK;
    }
    if (args.cell_words > 1) {
        LAUNCH(compute, move_words, block_cells(block) * args.cell_words, &args);
        return STATUS_OK;
    }
    TRY(march_begin(compute, block, (MarchShape){MOVE_TILE, MOVE_TILE, 1, 8192}, target, &args.march));
    compute_launch(compute, by_word_bytes[args.word_bytes], &args, march_groups(&args.march));
    march_end(compute, &args.march, target);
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
