#include "kernels/grid/overlap_save.h"

#include "kernels/backend/compute.h"

const Fft *const *device_ffts(const Tuning *tuning)
{
    static const Fft *const gpu[] = {&radix2_fft, NULL}, *const cpu[] = {&column_fft, &radix2_fft, NULL};
    return tuning->has_warps ? gpu : cpu;
}

/* All but the pairs: the weights, their spectrum, the roots and a flag. */
static size_t fixed_bytes(const int32_t kernel_size[3], FftCost cost)
{
    size_t weights = (size_t)kernel_size[0] * kernel_size[1] * kernel_size[2] * sizeof(float);
    return weights + cost.spectrum_bytes + (size_t)(cost.root_counts[0] + cost.root_counts[1]) * sizeof(Complex) +
           sizeof(uint32_t);
}

void fft_consider(FftPlan *plan, int32_t x, int32_t y, int32_t z, FftCost (*cost_of)(const FftTiling *))
{
    FftTiling tiling = {.side = {x, y, z}};
    for (int axis = 0; axis < 3; axis++) {
        const int32_t size = plan->kernel_size[axis];
        tiling.step[axis] = tiling.side[axis] - (size - 1);
        if (tiling.step[axis] < 1)
            return;
        tiling.tiles[axis] = (int32_t)divide_up(plan->block.size[axis], tiling.step[axis]);
        tiling.origin[axis] = plan->block.first[axis] + size / 2 - (size - 1);
    }
    const FftCost cost = cost_of(&tiling);
    if (cost.time < plan->cost.time && fixed_bytes(plan->kernel_size, cost) + cost.pair_bytes <= plan->room) {
        plan->tiling = tiling;
        plan->cost = cost;
    }
}

/* Returns how many pairs a batch has, or 0 if no tile fits. */
static int64_t plan_batches(const Tuning *tuning, const Fft *fft, FftPlan *plan)
{
    plan->cost.time = INFINITY;
    fft->propose_sides(plan);
    if (plan->cost.time == INFINITY)
        return 0;
    const size_t pair = plan->cost.pair_bytes, left = plan->room - fixed_bytes(plan->kernel_size, plan->cost);
    const size_t fitting = min_size(max_size(tuning->fft_batch_bytes, pair), left) / pair;
    return min_i64((int64_t)fitting, divide_up(fft_tile_count(&plan->tiling), 2));
}

size_t overlap_save_bytes(const Tuning *tuning, const Fft *fft, const int32_t kernel_size[3], Block block, size_t room)
{
    FftPlan plan = {kernel_size, block, room};
    const int64_t pairs = plan_batches(tuning, fft, &plan);
    return pairs ? fixed_bytes(kernel_size, plan.cost) + (size_t)pairs * plan.cost.pair_bytes : 0;
}

/* Makes the kernel's spectrum, and then takes the input through it batch by batch. */
static Status convolve_batches(Compute *compute, const Fft *fft, FftBatch kernel, FftBatch batch, int64_t batch_pairs)
{
    fft->run(compute, kernel, 1);
    const int64_t pairs = divide_up(fft_tile_count(&batch.tiling), 2);
    for (; batch.first_pair < pairs; batch.first_pair += batch_pairs) {
        TRY(compute_progress(compute, 0));
        fft->run(compute, batch, min_i64(batch_pairs, pairs - batch.first_pair));
    }
    return STATUS_OK;
}

Status overlap_save(Compute *compute, const Fft *fft, const float *weights, const int32_t kernel_size[3], size_t room,
                    const Volume *input, Block block, float *output)
{
    FftPlan plan = {kernel_size, block, room};
    const int64_t pairs = plan_batches(compute->tuning, fft, &plan), mark = compute_mark(compute);
    if (!pairs)
        return FAIL(STATUS_INTERNAL, "no FFT tile fits in the memory that was planned for it");

    /* The kernel is transformed as a volume that fills the corner of one tile. */
    FftBatch kernel = {.tiling.tiles = {1, 1, 1},
                       .input = {.dtype = DTYPE_F32, .channels = 1, .border = BORDER_CONSTANT}};
    memcpy(kernel.tiling.side, plan.tiling.side, sizeof plan.tiling.side);
    memcpy(kernel.input.size, kernel_size, sizeof kernel.input.size);
    kernel.input.held = volume_whole(&kernel.input);
    FftBatch batch = {plan.tiling, .input = *input, .block = block, .output = output};
    const int32_t *counts = plan.cost.root_counts;
    Complex *roots;
    uint32_t has_gaps;
    TRY(compute_upload_new(compute, "weights", weights, block_cells(kernel.input.held) * sizeof *weights,
                           &kernel.input.data));
    TRY(compute_alloc(compute, "kernel spectrum", plan.cost.spectrum_bytes, &kernel.pairs));
    TRY(compute_alloc(compute, "FFT tiles", (size_t)pairs * plan.cost.pair_bytes, &batch.pairs));
    TRY(DEVICE_NEW(compute, "FFT roots", counts[0] + counts[1], &roots));
    TRY(DEVICE_NEW(compute, "gap flag", 1, &batch.has_gaps));
    compute_fill(compute, batch.has_gaps, 0, sizeof has_gaps);
    for (int i = 0; i < 2 && counts[i]; i++) {
        FftRootsArgs args = {roots + i * counts[0], counts[i]};
        LAUNCH(compute, fft_roots, args.count, &args);
    }
    kernel.roots = batch.roots = roots;
    kernel.has_gaps = batch.has_gaps;
    batch.spectrum = kernel.pairs;

    TRY(convolve_batches(compute, fft, kernel, batch, pairs));
    TRY(compute_download(compute, &has_gaps, batch.has_gaps, sizeof has_gaps));
    if (has_gaps) {
        kernel.content = FFT_FOOTPRINT;
        batch.content = FFT_GAPS;
        TRY(convolve_batches(compute, fft, kernel, batch, pairs));
    }
    compute_free_since(compute, mark);
    return STATUS_OK;
}
