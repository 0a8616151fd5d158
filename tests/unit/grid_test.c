/* Only a GPU chooses the group kernels, so this is where a build without one runs them. */
#include "kernels/grid/cells.h"
#include "kernels/grid/convolution.h"
#include "kernels/grid/dispatch.h"
#include "unit.h"

enum { NX = 133, NY = 35, NZ = 5, CELLS = NX * NY * NZ, MOST_WIDTH = 25 };

static float values[CELLS], results[2][CELLS], weights[MOST_WIDTH * MOST_WIDTH * MOST_WIDTH];

/* Rows of NX cells are not aligned, and those of NX - 1 are. */
static Volume random_volume(int32_t width, Border border)
{
    uint64_t seed = 2;
    for (int i = 0; i < CELLS; i++)
        values[i] = (float)unit_random(&seed);
    Volume volume = {.dtype = DTYPE_F32, .channels = 1, .size = {width, NY, NZ}, .border = border, .border_value = 2};
    volume.held = volume_whole(&volume);
    ASSERT_OK(compute_upload_new(unit_compute(), "values", values, sizeof values, &volume.data));
    return volume;
}

static int count_differences(const float *a, const float *b, int count)
{
    int differences = 0;
    for (int i = 0; i < count; i++)
        differences += !(fabsf(a[i] - b[i]) < 2e-6f);
    return differences;
}

static void make_kernel(const int32_t size[3], bool separable, uint64_t *seed)
{
    Block kernel = {.size = {size[0], size[1], size[2]}};
    for (int i = 0; i < block_cells(kernel); i++) {
        int32_t cell[3];
        block_cell(&kernel, i, cell);
        double weight = separable ? cos(cell[0]) * cos(2 * cell[1] + 1) * cos(3 * cell[2]) : unit_random(seed);
        weights[i] = (float)(weight / (double)block_cells(kernel));
    }
}

static void check_against_taps(int32_t width, const int32_t size[3], bool separable, Border border)
{
    Compute *compute = unit_compute();
    uint64_t seed = 1;
    make_kernel(size, separable, &seed);
    Volume input = random_volume(width, border);
    const int cells = (int)block_cells(input.held);
    Convolution convolution;
    FloatOutput output = {0};
    Moments moments = {0};
    ASSERT_OK(convolution_of_kernel(compute->tuning, &compute->arena, weights, size, &input, 0, &convolution));
    ASSERT_OK(compute_upload_new(compute, "moments", &moments, sizeof moments, &output.moments));
    ASSERT_OK(DEVICE_NEW(compute, "output", CELLS, &output.values));
    for (int stencils = 1; stencils >= 0; stencils--) {
        convolution.stencil = stencils ? stencil_for(&convolution.taps) : NULL;
        ASSERT_OK(convolution_run(compute, &convolution, &input, input.held, &output));
        ASSERT_OK(compute_download(compute, results[stencils], output.values, sizeof values));
    }
    ASSERT_OK(compute_download(compute, &moments, output.moments, sizeof moments));

    Moments expected = moments_on_host(results[1], false, cells);
    ck_assert_int_eq(count_differences(results[0], results[1], cells), 0);
    ck_assert_int_eq(moments.count, cells);
    ck_assert(moments.least == expected.least && moments.most == expected.most);
    ck_assert_double_eq_tol(moments.sum, expected.sum, 1e-4);
}

UNIT_TEST(dense_stencils_agree_with_taps)
{
    for (int32_t width = 2; width <= 7; width++) {
        check_against_taps(NX - width % 2, (int32_t[]){width, width, width}, false, (Border)(width % 5));
        check_against_taps(NX - !(width % 2), (int32_t[]){width, width, 1}, false, (Border)((width + 1) % 5));
    }
}

UNIT_TEST(separable_stencils_agree_with_taps)
{
    for (int32_t row = NX - 1; row <= NX; row++)
        for (int32_t width = 5; width <= MOST_WIDTH; width += 4) {
            check_against_taps(row, (int32_t[]){width, width, width}, true, (Border)(width % 5));
            check_against_taps(row, (int32_t[]){width - 1, 3, 1}, true, (Border)((width + 1) % 5));
        }
}

/* With a NaN, and with room for one pair of tiles or for many. */
static void check_fft(const int32_t size[3], Border border, size_t room)
{
    Compute *compute = unit_compute();
    uint64_t seed = 1;
    make_kernel(size, false, &seed);
    Volume input = random_volume(NX, border);
    ASSERT_OK(compute_upload(compute, (float *)input.data + NX + 3, &(float){NAN}, sizeof(float)));
    Convolution taps;
    FloatOutput output = {0};
    ASSERT_OK(convolution_of_kernel(compute->tuning, &compute->arena, weights, size, &input, 0, &taps));
    ASSERT_OK(DEVICE_NEW(compute, "output", CELLS, &output.values));
    ASSERT_OK(convolution_run(compute, &taps, &input, input.held, &output));
    ASSERT_OK(compute_download(compute, results[0], output.values, sizeof values));
    for (const Fft *const *fft = grid_kernels(compute->tuning)->ffts; *fft; fft++) {
        compute_fill(compute, output.values, 0, sizeof values);
        ASSERT_OK(overlap_save(compute, *fft, weights, size, room, &input, input.held, output.values));
        ASSERT_OK(compute_download(compute, results[1], output.values, sizeof values));
        int gaps = 0;
        for (int i = 0; i < CELLS; i++)
            gaps += isnan(results[0][i]) && isnan(results[1][i]);
        ck_assert(gaps > 0 && gaps < CELLS / 2);
        ck_assert_int_eq(count_differences(results[0], results[1], CELLS), gaps);
    }
}

UNIT_TEST(both_ffts_agree_with_taps)
{
    for (Border border = BORDER_REFLECT; border <= BORDER_CONSTANT; border++) {
        check_fft((int32_t[]){12, 9, 4}, border, border % 2 ? 2 << 20 : 64 << 20);
        check_fft((int32_t[]){21, 20, 1}, border, border % 2 ? 64 << 20 : 2 << 20);
    }
}

static void check_bricks(int32_t width, int order, Border border, double scale)
{
    enum { SIDE = 35, SITES = SIDE * SIDE * SIDE };
    static float found[2][SITES];
    Compute *compute = unit_compute();
    Volume source = random_volume(width, border == BORDER_CONSTANT ? BORDER_MIRROR : border);
    ResampleGridArgs args = {
        .tiling.block.size = {SIDE, SIDE, SIDE},
        .sampler = {source, 3, order, border == BORDER_CONSTANT, -1, .own_end = NZ, .output_stride = 1},
        .to_source = {{{0.9 * scale, -0.4, 0.1, 7.3}, {0.4, 0.9 * scale, -0.2, -5.1}, {-0.1, 0.2, 0.3, -2}}}};
    Bricks bricks;
    ASSERT_OK(bricks_plan(&compute->arena, &args.sampler, &args.to_source, args.tiling.block, &bricks));
    ck_assert_int_gt(bricks.cell_count, 0);
    ASSERT_OK(compute_alloc(compute, "output", sizeof found[0], &args.output));
    for (int in_bricks = 1; in_bricks >= 0; in_bricks--) {
        ASSERT_OK(in_bricks ? bricks_resample(compute, args, &bricks, &(FloatOutput){0})
                            : grid_kernels(compute->tuning)->resample(compute, args, &(FloatOutput){0}));
        ASSERT_OK(compute_download(compute, found[in_bricks], args.output, sizeof found[0]));
    }
    ck_assert_int_eq(count_differences(found[0], found[1], SITES), 0);

    args.tiling = tiling_of(args.tiling.block, RESAMPLE_TILE_WIDTH, RESAMPLE_TILE_HEIGHT, SIDE);
    compute_fill(compute, args.output, 0, sizeof found[0]);
    compute_launch(compute, order == 3 ? &kernel_resample_cubic : &kernel_resample_linear, &args,
                   tile_count(&args.tiling));
    ASSERT_OK(compute_download(compute, found[1], args.output, sizeof found[0]));
    ck_assert_int_eq(count_differences(found[0], found[1], SITES), 0);
}

UNIT_TEST(bricks_and_columns_agree_with_sampling_in_rows)
{
    for (int32_t row = NX - 1; row <= NX; row++)
        for (Border border = BORDER_REFLECT; border <= BORDER_CONSTANT; border++) {
            check_bricks(row, 1, border, 0.5 + 0.7 * border);
            if (border != BORDER_NEAREST) /* which needs the margin that real coefficients have */
                check_bricks(row, 3, border, 3 - 0.6 * border);
        }
}

static void check_derivatives(Kernel *kernel, Block block, bool curved)
{
    static float found[2][3 * CELLS];
    Compute *compute = unit_compute();
    DerivativesArgs args = {.input = random_volume(NX, BORDER_THIRD),
                            .rank = 3,
                            .curved = curved,
                            .to_world = {{1}, {0, 0.5f}, {0, 0, 2}},
                            .scales = jet_scales(1, 0.5f, 2)};
    args.input.held = block;
    memcpy(args.input.size, block.size, sizeof block.size);
    const int count = (int)block_cells(block) * (curved ? 1 : 3);
    for (int in_groups = 0; in_groups < 2; in_groups++) {
        args.tiling = tiling_of(block, DERIVATIVES_TILE_WIDTH, DERIVATIVES_TILE_HEIGHT, 3);
        ASSERT_OK(DEVICE_NEW(compute, "output", count, &args.outputs[0]));
        compute_launch(compute, in_groups ? kernel : &kernel_derivatives_in_rows, &args, tile_count(&args.tiling));
        ASSERT_OK(compute_download(compute, found[in_groups], args.outputs[0], (size_t)count * sizeof(float)));
    }
    for (int i = 0; i < count; i++)
        if (!(fabsf(found[0][i] - found[1][i]) < 1e-4f * (1 + fabsf(found[0][i]))))
            ck_abort_msg("%s gives %g for %g at %d", kernel->name, found[1][i], found[0][i], i);
}

UNIT_TEST(derivatives_in_groups_agree_with_those_in_rows)
{
    const Compute *compute = unit_compute();
    const Block blocks[] = {{.size = {NX, NY, NZ}}, {.size = {NX - 1, NY, NZ}}, {.size = {12, 2 * NY, 4 * NZ}}};
    for (int i = 0; i < COUNT_OF(blocks) && !compute->tuning->has_warps; i++) {
        check_derivatives(&kernel_gradient_of_floats, blocks[i], false);
        check_derivatives(&kernel_gradient_of_any, blocks[i], false);
        check_derivatives(&kernel_mean_curvature_of_floats, blocks[i], true);
        check_derivatives(&kernel_curvature_of_floats, blocks[i], true);
        check_derivatives(&kernel_curvature_of_any, blocks[i], true);
    }
}

UNIT_TEST(tiles_and_words_transpose)
{
    Compute *compute = unit_compute();
    const Block block = {.size = {NY, NX, NZ}};
    MoveArgs args = {tiling_of(block, MOVE_TILE, MOVE_TILE, 2),
                     random_volume(NX, BORDER_WRAP).data,
                     NULL,
                     {NX, 1, (int64_t)NX * NY},
                     {1, NY, (int64_t)NX * NY},
                     sizeof(float),
                     1};
    for (int i = 0; i < CELLS; i++)
        results[0][i] = values[i / (NX * NY) * NX * NY + i % NY * NX + i / NY % NX];
    for (int in_tiles = 0; in_tiles < 2; in_tiles++) {
        ASSERT_OK(compute_alloc(compute, "output", sizeof values, &args.to));
        compute_launch(compute, in_tiles ? &kernel_move_tiles_32 : &kernel_move_words, &args,
                       in_tiles ? tile_count(&args.tiling) : CELLS);
        ASSERT_OK(compute_download(compute, results[1], args.to, sizeof values));
        ck_assert_int_eq(count_differences(results[0], results[1], CELLS), 0);
    }
}
