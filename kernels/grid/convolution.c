#include "kernels/grid/convolution.h"

/* A kernel counts as a product of lines if it differs from one by this share of its weights, which rounding explains.
 */
static const double SEPARABLE_TOLERANCE = 1e-6;

/* A line that is longer than its axis meets the same cells again, so its weights are added up first. */
static int32_t folded_offset(const Volume *input, int axis, int32_t offset)
{
    int32_t size = input->size[axis], period = border_period(input->border, size);
    if (offset >= -size && offset <= size)
        return offset;
    return period ? border_cell(BORDER_WRAP, period, offset + period / 2) - period / 2 : offset < 0 ? -size : size;
}

static Status add_line(Arena *arena, Line line, int axis, const Volume *input, TapPasses *taps)
{
    int32_t reach = min_i(line.radius, input->size[axis]);
    double *folded;
    TapList list = {.axis = axis};
    TRY(ARENA_ZEROED(arena, 2 * (size_t)reach + 1, &folded));
    TRY(ARENA_NEW(arena, 2 * (size_t)reach + 1, &list.taps));
    for (int32_t offset = -line.radius; offset <= line.radius; offset++)
        folded[reach + folded_offset(input, axis, offset)] += line.weights[line.radius + offset];
    for (int32_t offset = -reach; offset <= reach; offset++) {
        Tap tap = {.weight = (float)folded[reach + offset]};
        tap.offset[axis] = offset;
        if (tap.weight != 0)
            list.taps[list.count++] = tap;
    }
    taps->reach[axis] = reach;
    bool changes_nothing = line.radius == 0 && line.weights[0] == 1;
    if (!changes_nothing || (axis == 0 && taps->pass_count == 0))
        taps->passes[taps->pass_count++] = list;
    return STATUS_OK;
}

Status convolution_of_lines(const Tuning *tuning, Arena *arena, const Line lines[3], const Volume *input,
                            Convolution *convolution)
{
    *convolution = (Convolution){.taps.separable = true};
    for (int axis = 2; axis >= 0; axis--)
        TRY(add_line(arena, lines[axis], axis, input, &convolution->taps));
    convolution->stencil = stencil_for(tuning, &convolution->taps);
    return STATUS_OK;
}

/* A kernel's cells, numbered so that convolution reads the input at minus their coordinates. */
static Block kernel_block(const int32_t size[3])
{
    return (Block){{-(size[0] / 2), -(size[1] / 2), -(size[2] / 2)}, {size[0], size[1], size[2]}};
}

/* The lines through the largest weight, scaled so that their product is the kernel if any product is. */
static Status lines_through_peak(Arena *arena, const float *weights, Block kernel, Line lines[3])
{
    int64_t peak = 0, stride = 1;
    for (int64_t i = 0; i < block_cells(kernel); i++)
        peak = fabsf(weights[i]) > fabsf(weights[peak]) ? i : peak;
    int32_t cell[3];
    block_cell(&kernel, peak, cell);
    for (int axis = 0; axis < 3; stride *= kernel.size[axis++]) {
        int32_t radius = kernel.size[axis] / 2;
        double *line, scale = axis == 0 ? 1 : weights[peak];
        TRY(ARENA_ZEROED(arena, 2 * (size_t)radius + 1, &line));
        for (int32_t at = -radius; at < kernel.size[axis] - radius; at++)
            line[radius - at] = weights[peak + (at - cell[axis]) * stride] / scale;
        lines[axis] = (Line){line, radius};
    }
    return STATUS_OK;
}

static bool is_product_of(const Line lines[3], const float *weights, Block kernel)
{
    double error = 0, total = 0;
    for (int64_t i = 0; i < block_cells(kernel); i++) {
        int32_t cell[3];
        double product = 1;
        block_cell(&kernel, i, cell);
        for (int axis = 0; axis < 3; axis++)
            product *= lines[axis].weights[lines[axis].radius - cell[axis]];
        error += fabs(weights[i] - product);
        total += fabsf(weights[i]);
    }
    return error <= SEPARABLE_TOLERANCE * total;
}

static Status list_taps(Arena *arena, const float *weights, Block kernel, int64_t count, TapList *list)
{
    TRY(ARENA_NEW(arena, (size_t)count, &list->taps));
    for (int64_t i = block_cells(kernel) - 1; i >= 0; i--) {
        int32_t cell[3];
        block_cell(&kernel, i, cell);
        if (weights[i] != 0)
            list->taps[list->count++] = (Tap){{-cell[0], -cell[1], -cell[2]}, weights[i]};
    }
    return STATUS_OK;
}

/* Takes the first of the device's FFTs that has a tile which fits, if any has. */
static void choose_fft(const Tuning *tuning, Block whole, size_t room, Convolution *convolution)
{
    for (const Fft *const *fft = device_ffts(tuning); *fft && !convolution->fft; fft++) {
        convolution->fft_bytes = overlap_save_bytes(tuning, *fft, convolution->size, whole, room);
        convolution->fft = convolution->fft_bytes ? *fft : NULL;
    }
}

Status convolution_of_kernel(const Tuning *tuning, Arena *arena, const float *weights, const int32_t size[3],
                             const Volume *input, size_t room, Convolution *convolution)
{
    Block kernel = kernel_block(size);
    int64_t count = 0;
    for (int64_t i = 0; i < block_cells(kernel); i++)
        count += weights[i] != 0;
    int32_t radius = max_i(size[0], max_i(size[1], size[2])) / 2;
    if (radius > 1 && count > 0) {
        Line lines[3];
        TRY(lines_through_peak(arena, weights, kernel, lines));
        if (is_product_of(lines, weights, kernel))
            return convolution_of_lines(tuning, arena, lines, input, convolution);
    }
    *convolution = (Convolution){
        .taps.reach = {size[0] / 2, size[1] / 2, size[2] / 2}, .weights = weights, .size = {size[0], size[1], size[2]}};
    if (radius > DENSE_MOST_RADIUS && count > tuning->most_taps)
        choose_fft(tuning, volume_whole(input), room, convolution);
    if (convolution->fft)
        return STATUS_OK;
    convolution->taps.pass_count = 1;
    TRY(list_taps(arena, weights, kernel, count, &convolution->taps.passes[0]));
    convolution->stencil = stencil_for(tuning, &convolution->taps);
    return STATUS_OK;
}

Status convolution_run(Compute *compute, const Convolution *convolution, const Volume *input, Block block,
                       FloatOutput *target)
{
    if (convolution->fft)
        return overlap_save(compute, convolution->fft, convolution->weights, convolution->size, convolution->fft_bytes,
                            input, block, target->values);
    bool done = false;
    if (convolution->stencil)
        TRY(stencil_run(compute, convolution->stencil, &convolution->taps, input, block, target, &done));
    return done ? STATUS_OK : taps_run(compute, &convolution->taps, *input, block, target->values);
}

static int64_t tap_count(const Convolution *convolution)
{
    int64_t count = 0;
    for (int pass = 0; pass < convolution->taps.pass_count; pass++)
        count += convolution->taps.passes[pass].count;
    return count;
}

size_t convolution_bytes(const Convolution *convolution, Block block)
{
    size_t between = convolution->taps.pass_count > 1 ? (size_t)block_cells(block) * sizeof(float) : 0;
    size_t passes = between + (size_t)tap_count(convolution) * sizeof(Tap);
    return max_size(convolution->fft_bytes, max_size(passes, tiling_bytes(block) + sizeof(Moments)));
}

double convolution_cell_ns(const Convolution *convolution)
{
    return convolution->fft ? 0.04 : 0.003 + (convolution->stencil ? 4e-5 : 2e-4) * (double)tap_count(convolution);
}
