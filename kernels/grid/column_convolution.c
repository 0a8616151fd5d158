#include "kernels/grid/column_convolution.h"

#include "kernels/backend/compute.h"
#include "kernels/grid/column_fft.h"

/* A batch of tiles stays in the last cache. */
enum { BATCH_BYTES = 8 << 20 };

/* Rough cycles for one wave: to transform it there and back, for each bit of a side; to move it; for one tap; and to
 * touch its memory for the first time. */
enum { BIT_COST = 3, MOVE_COST = 30, TAP_COST = 2, FRESH_COST = 40 };

static const int32_t SIDES[] = {1,  2,  3,  4,  6,  8,  9,   12,  16,  18,  24,  27,  32,  36,
                                48, 54, 64, 72, 81, 96, 108, 128, 144, 162, 192, 216, 243, COLUMN_FFT_MOST_SIDE};

static size_t pair_bytes(const ColumnTiling *tiling)
{
    return (size_t)column_pitches(tiling, tiling->side[0]).pair * sizeof(Wave);
}

static size_t spectrum_bytes(const ColumnTiling *tiling)
{
    return (size_t)column_pitches(tiling, column_kernel_size(tiling, 0)).pair * sizeof(Wave);
}

/* The spectrum and a flag. */
static size_t fixed_bytes(const ColumnTiling *tiling)
{
    return spectrum_bytes(tiling) + sizeof(uint32_t);
}

static int64_t pair_count(const ColumnTiling *tiling)
{
    return divide_up(column_tile_count(tiling), 2);
}

static int64_t batch_pairs(const ColumnTiling *tiling, size_t room)
{
    size_t bytes = min_size(max_size(BATCH_BYTES, pair_bytes(tiling)), room - fixed_bytes(tiling));
    return min_i64((int64_t)(bytes / pair_bytes(tiling)), pair_count(tiling));
}

/* False if the kernel does not fit in such a tile. */
static bool lay_tiles(const int32_t kernel_size[3], Block block, ColumnTiling *tiling)
{
    for (int axis = 0; axis < 3; axis++) {
        int32_t size = kernel_size[axis];
        tiling->step[axis] = tiling->side[axis] - (size - 1);
        if (tiling->step[axis] < 1 || size > COLUMN_FFT_MOST_KERNEL)
            return false;
        tiling->tiles[axis] = (int32_t)divide_up(block.size[axis], tiling->step[axis]);
        tiling->origin[axis] = block.first[axis] + size / 2 - (size - 1);
    }
    return true;
}

static double cost_of(const ColumnTiling *tiling)
{
    const double pair = (double)pair_bytes(tiling), spectrum = (double)spectrum_bytes(tiling);
    const double transform =
        BIT_COST * log2(tiling->side[1] * tiling->side[2]) + MOVE_COST * (pair > BATCH_BYTES ? 2 : 1);
    const double taps = (double)TAP_COST * column_kernel_size(tiling, 0) * tiling->step[0] / tiling->side[0];
    return (double)pair_count(tiling) * pair * (transform + taps) + spectrum * transform / 2 +
           (pair + spectrum) * FRESH_COST;
}

static bool choose_tiling(const int32_t kernel_size[3], Block block, size_t room, ColumnTiling *best)
{
    double least_cost = INFINITY;
    for (int32_t outputs = COLUMN_FFT_STRIP; outputs <= COLUMN_FFT_MOST_SIDE; outputs += COLUMN_FFT_STRIP)
        for (int y = 0; y < COUNT_OF(SIDES); y++)
            for (int z = 0; z < COUNT_OF(SIDES); z++) {
                ColumnTiling tiling = {.side = {outputs + kernel_size[0] - 1, SIDES[y], SIDES[z]}};
                if (!lay_tiles(kernel_size, block, &tiling) || fixed_bytes(&tiling) + pair_bytes(&tiling) > room)
                    continue;
                double cost = cost_of(&tiling);
                if (cost < least_cost) {
                    least_cost = cost;
                    *best = tiling;
                }
            }
    return least_cost < INFINITY;
}

size_t column_convolution_bytes(const int32_t kernel_size[3], Block block, size_t room)
{
    ColumnTiling tiling = {0};
    if (!choose_tiling(kernel_size, block, room, &tiling))
        return 0;
    return fixed_bytes(&tiling) + (size_t)batch_pairs(&tiling, room) * pair_bytes(&tiling);
}

static void make_spectrum(Compute *compute, ColumnFftArgs args, const Volume *kernel, FftContent content,
                          Wave *spectrum)
{
    const ColumnTiling whole = args.tiling;
    args.tiling = (ColumnTiling){.side = {kernel->size[0], whole.side[1], whole.side[2]}, .tiles = {1, 1, 1}};
    args.input = *kernel;
    args.content = content;
    args.pairs = spectrum;
    args.spectrum = NULL;
    LAUNCH(compute, column_fft_forward, whole.side[2], &args);
    LAUNCH(compute, column_fft_inner, whole.side[1], &args);
}

static Status convolve_content(Compute *compute, ColumnFftArgs args, FftContent content, int64_t batch)
{
    args.content = content;
    for (const int64_t pairs = pair_count(&args.tiling); args.first_pair < pairs; args.first_pair += batch) {
        const int64_t count = min_i64(batch, pairs - args.first_pair);
        TRY(compute_progress(compute, 0));
        LAUNCH(compute, column_fft_forward, count * args.tiling.side[2], &args);
        LAUNCH(compute, column_fft_inner, count * args.tiling.side[1], &args);
        LAUNCH(compute, column_fft_inverse, count * args.tiling.step[2], &args);
    }
    return STATUS_OK;
}

Status column_convolve(Compute *compute, const float *weights, const int32_t kernel_size[3], size_t room,
                       const Volume *input, Block block, float *output)
{
    ColumnFftArgs args = {.input = *input, .block = block, .output = output};
    if (!choose_tiling(kernel_size, block, room, &args.tiling))
        return FAIL(STATUS_INTERNAL, "no FFT tile fits in the memory that was planned for it");
    for (int axis = 1; axis < 3; axis++)
        for (int k = 0; k < args.tiling.side[axis]; k++) {
            double angle = -2 * PI * k / args.tiling.side[axis];
            args.roots[axis - 1][k] = (Complex){(float)cos(angle), (float)sin(angle)};
        }
    Volume kernel = {
        weights, DTYPE_F32, 1, {kernel_size[0], kernel_size[1], kernel_size[2]}, .border = BORDER_CONSTANT};
    kernel.held = volume_whole(&kernel);

    const int64_t mark = compute_mark(compute), batch = batch_pairs(&args.tiling, room);
    Wave *spectrum;
    uint32_t has_gaps;
    TRY(compute_alloc(compute, "kernel spectrum", spectrum_bytes(&args.tiling), &spectrum));
    TRY(compute_alloc(compute, "FFT tiles", (size_t)batch * pair_bytes(&args.tiling), &args.pairs));
    TRY(transfer_alloc_zeroed(compute, "gap flag", sizeof has_gaps, &args.has_gaps));
    args.spectrum = spectrum;

    make_spectrum(compute, args, &kernel, FFT_VALUES, spectrum);
    TRY(convolve_content(compute, args, FFT_VALUES, batch));
    TRY(compute_download(compute, &has_gaps, args.has_gaps, sizeof has_gaps));
    if (has_gaps) {
        make_spectrum(compute, args, &kernel, FFT_FOOTPRINT, spectrum);
        TRY(convolve_content(compute, args, FFT_GAPS, batch));
    }
    compute_free_since(compute, mark);
    return STATUS_OK;
}
