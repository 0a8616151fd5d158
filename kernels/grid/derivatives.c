#include "kernels/grid/derivatives.h"

#include "kernels/backend/compute.h"

GPU_ONLY_KERNEL(mean_curvature_of_floats)
GPU_ONLY_KERNEL(curvature_of_floats)
GPU_ONLY_KERNEL(gradient_of_floats)
GPU_ONLY_KERNEL(curvature_of_any)
GPU_ONLY_KERNEL(gradient_of_any)

Status derivatives_run(Compute *compute, DerivativesArgs args, FloatOutput *target)
{
    if (!compute->tuning->has_warps) {
        args.tiling =
            tiling_of(args.tiling.block, DERIVATIVES_CPU_WIDTH, DERIVATIVES_CPU_HEIGHT, DERIVATIVES_CPU_DEPTH);
        LAUNCH(compute, derivatives_in_rows, tile_count(&args.tiling), &args);
        return STATUS_OK;
    }
    Kernel *kernel = args.curved ? &kernel_curvature_of_floats : &kernel_gradient_of_floats;
    if (!volume_is_plain_float(&args.input) || block_index(&args.input.held, 0, 0, 1) > INT32_MAX)
        kernel = args.curved ? &kernel_curvature_of_any : &kernel_gradient_of_any;
    else if (args.curved && wants_only_mean(&args) && !args.skewed)
        kernel = &kernel_mean_curvature_of_floats;
    const TileShape shape = {DERIVATIVES_TILE_WIDTH, DERIVATIVES_TILE_HEIGHT, 16, TILE_GROUPS / (args.curved ? 2 : 1)};
    return launch_tiles(compute, kernel, &args, &args.tiling, shape, target);
}
