#include "kernels/grid/dispatch.h"

#include "kernels/backend/compute.h"
#include "kernels/grid/column_fft.h"
#include "kernels/grid/fft.h"

GPU_ONLY_KERNEL(mean_curvature_of_floats)
GPU_ONLY_KERNEL(curvature_of_floats)
GPU_ONLY_KERNEL(gradient_of_floats)
GPU_ONLY_KERNEL(curvature_of_any)
GPU_ONLY_KERNEL(gradient_of_any)
GPU_ONLY_KERNEL(move_tiles_8)
GPU_ONLY_KERNEL(move_tiles_16)
GPU_ONLY_KERNEL(move_tiles_32)
GPU_ONLY_KERNEL(move_tiles_64)
GPU_ONLY_KERNEL(move_words)
GPU_ONLY_KERNEL(resample_nearest)
GPU_ONLY_KERNEL(resample_linear)
GPU_ONLY_KERNEL(resample_cubic)

/* So many groups fill a GPU many times over, and their partial moments are still quick to merge. */
enum { GROUPS = 8192 };

static Status derivatives_on_gpu(Compute *compute, DerivativesArgs args, FloatOutput *target)
{
    Kernel *kernel = args.curved ? &kernel_curvature_of_floats : &kernel_gradient_of_floats;
    if (!volume_is_plain_float(&args.input) || block_index(&args.input.held, 0, 0, 1) > INT32_MAX)
        kernel = args.curved ? &kernel_curvature_of_any : &kernel_gradient_of_any;
    else if (args.curved && wants_only_mean(&args) && !args.skewed)
        kernel = &kernel_mean_curvature_of_floats;
    const TileShape shape = {DERIVATIVES_TILE_WIDTH, DERIVATIVES_TILE_HEIGHT, 16, args.curved ? GROUPS / 2 : GROUPS};
    return launch_tiles(compute, kernel, &args, &args.tiling, shape, target);
}

static Status derivatives_on_cpu(Compute *compute, DerivativesArgs args, FloatOutput *target)
{
    args.tiling = tiling_of(args.tiling.block, DERIVATIVES_CPU_WIDTH, DERIVATIVES_CPU_HEIGHT, DERIVATIVES_CPU_DEPTH);
    LAUNCH(compute, derivatives_in_rows, tile_count(&args.tiling), &args);
    return STATUS_OK;
}

static Status move_on_gpu(Compute *compute, MoveArgs args, FloatOutput *target)
{
    static Kernel *const by_word_bytes[] = {[1] = &kernel_move_tiles_8,
                                            [2] = &kernel_move_tiles_16,
                                            [4] = &kernel_move_tiles_32,
                                            [8] = &kernel_move_tiles_64};
    if (args.cell_words == 1)
        return launch_tiles(compute, by_word_bytes[args.word_bytes], &args, &args.tiling,
                            (TileShape){MOVE_TILE, MOVE_TILE, 1, GROUPS}, target);
    LAUNCH(compute, move_words, block_cells(args.tiling.block) * args.cell_words, &args);
    return STATUS_OK;
}

static Status move_on_cpu(Compute *compute, MoveArgs args, FloatOutput *target)
{
    args.tiling = tiling_of(args.tiling.block, MOVE_CPU_WIDTH, MOVE_TILE, 1);
    LAUNCH(compute, move_rows, tile_count(&args.tiling), &args);
    return STATUS_OK;
}

/* The tiles of a single slice are higher, so that a group has more to do than to merge its moments. */
static Status resample_on_gpu(Compute *compute, ResampleGridArgs args, FloatOutput *target)
{
    static Kernel *const by_order[] = {&kernel_resample_nearest, &kernel_resample_linear, NULL, &kernel_resample_cubic};
    const TileShape shape = {RESAMPLE_TILE_WIDTH, RESAMPLE_TILE_HEIGHT * (args.tiling.block.size[2] > 1 ? 1 : 8), 8,
                             GROUPS};
    return launch_tiles(compute, by_order[args.sampler.order], &args, &args.tiling, shape, target);
}

static Status resample_on_cpu(Compute *compute, ResampleGridArgs args, FloatOutput *target)
{
    args.tiling = tiling_of(args.tiling.block, RESAMPLE_CPU_WIDTH, RESAMPLE_CPU_SIDE, RESAMPLE_CPU_SIDE);
    LAUNCH(compute, resample_rows, tile_count(&args.tiling), &args);
    return STATUS_OK;
}

const GridKernels *grid_kernels(const Tuning *tuning)
{
    static const GridKernels gpu = {taps_on_gpu, stencil_for,     {&radix2_fft},     derivatives_on_gpu,
                                    move_on_gpu, resample_on_gpu, .has_bricks = true};
    static const GridKernels cpu = {taps_on_cpu,        NULL,        {&column_fft, &radix2_fft},
                                    derivatives_on_cpu, move_on_cpu, resample_on_cpu};
    return tuning->has_warps ? &gpu : &cpu;
}
