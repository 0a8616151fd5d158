/* Chooses how a kernel is applied. */
#include "kernels/grid/convolution.h"

#include "kernels/grid/column_convolution.h"
#include "kernels/grid/fft_convolution.h"
#include "kernels/grid/stencil.h"

/* What rounding to float32 leaves between a separable kernel and the product of its lines, as a share of the weights.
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

static Status add_line(Arena *arena, Line line, int axis, const Volume *input, Convolution *convolution)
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
    convolution->reach[axis] = reach;
    bool changes_nothing = line.radius == 0 && line.weights[0] == 1;
    if (!changes_nothing || (axis == 0 && convolution->pass_count == 0))
        convolution->passes[convolution->pass_count++] = list;
    return STATUS_OK;
}

Status convolution_of_lines(const Tuning *tuning, Arena *arena, const Line lines[3], const Volume *input,
                            Convolution *convolution)
{
    *convolution = (Convolution){.separable = true, .use_stencils = tuning->has_warps};
    for (int axis = 2; axis >= 0; axis--)
        TRY(add_line(arena, lines[axis], axis, input, convolution));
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

static void plan_fft(const Tuning *tuning, Block whole, size_t room, Convolution *convolution)
{
    size_t by_columns = tuning->has_warps ? 0 : column_convolution_bytes(convolution->size, whole, room);
    convolution->by_columns = by_columns > 0;
    convolution->fft_room = by_columns ? by_columns : fft_convolution_bytes(tuning, convolution->size, whole, room);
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
    *convolution = (Convolution){.reach = {size[0] / 2, size[1] / 2, size[2] / 2},
                                 .use_stencils = tuning->has_warps,
                                 .weights = weights,
                                 .size = {size[0], size[1], size[2]}};
    if (radius > DENSE_MOST_RADIUS && count > tuning->most_taps)
        plan_fft(tuning, volume_whole(input), room, convolution);
    if (convolution->fft_room)
        return STATUS_OK;
    convolution->pass_count = 1;
    return list_taps(arena, weights, kernel, count, &convolution->passes[0]);
}
