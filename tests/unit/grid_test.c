/* Only a GPU chooses stencils and bricks, so this is where a build without one runs them. */
#include "kernels/grid/convolution.h"
#include "kernels/grid/resampling.h"
#include "unit.h"

enum { NX = 133, NY = 35, NZ = 5, CELLS = NX * NY * NZ, MOST_WIDTH = 25 };

static float values[CELLS], results[2][CELLS], weights[MOST_WIDTH * MOST_WIDTH * MOST_WIDTH];

static Volume random_volume(Border border)
{
    uint64_t seed = 2;
    for (int i = 0; i < CELLS; i++)
        values[i] = (float)unit_random(&seed);
    Volume volume = {.dtype = DTYPE_F32, .channels = 1, .size = {NX, NY, NZ}, .border = border, .border_value = 2};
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

static void check_against_taps(const int32_t size[3], bool separable, Border border)
{
    Compute *compute = unit_compute();
    uint64_t seed = 1;
    make_kernel(size, separable, &seed);
    Volume input = random_volume(border);
    Convolution convolution;
    FloatOutput output = {0};
    Figures figures = {0};
    ASSERT_OK(convolution_of_kernel(&compute->arena, weights, size, &input, 0, &convolution));
    ASSERT_OK(compute_upload_new(compute, "figures", &figures, sizeof figures, &output.figures));
    ASSERT_OK(DEVICE_NEW(compute, "output", CELLS, &output.values));
    for (int stencils = 1; stencils >= 0; stencils--) {
        convolution.use_stencils = stencils;
        ASSERT_OK(convolution_run(compute, &convolution, &input, input.held, &output));
        ASSERT_OK(compute_download(compute, results[stencils], output.values, sizeof values));
    }
    ASSERT_OK(compute_download(compute, &figures, output.figures, sizeof figures));

    Figures expected = figures_on_host(results[1], false, CELLS);
    ck_assert_int_eq(count_differences(results[0], results[1], CELLS), 0);
    ck_assert_int_eq(figures.count, CELLS);
    ck_assert(figures.least == expected.least && figures.most == expected.most);
    ck_assert_double_eq_tol(figures.sum, expected.sum, 1e-4);
}

UNIT_TEST(dense_stencils_agree_with_taps)
{
    for (int32_t width = 2; width <= 7; width++) {
        check_against_taps((int32_t[]){width, width, width}, false, (Border)(width % 5));
        check_against_taps((int32_t[]){width, width, 1}, false, (Border)((width + 1) % 5));
    }
}

UNIT_TEST(separable_stencils_agree_with_taps)
{
    for (int32_t width = 5; width <= MOST_WIDTH; width += 4) {
        check_against_taps((int32_t[]){width, width, width}, true, (Border)(width % 5));
        check_against_taps((int32_t[]){width - 1, 3, 1}, true, (Border)((width + 1) % 5));
    }
}

static void check_bricks(int order, Border border, double scale)
{
    enum { SIDE = 35, SITES = SIDE * SIDE * SIDE };
    static float found[2][SITES];
    Compute *compute = unit_compute();
    Volume source = random_volume(border == BORDER_CONSTANT ? BORDER_MIRROR : border);
    ResampleGridArgs args = {
        .march.block.size = {SIDE, SIDE, SIDE},
        .sampler = {source, 3, order, border == BORDER_CONSTANT, -1, .own_end = NZ, .output_stride = 1},
        .to_source = {{{0.9 * scale, -0.4, 0.1, 7.3}, {0.4, 0.9 * scale, -0.2, -5.1}, {-0.1, 0.2, 0.3, -2}}}};
    Bricks bricks;
    ASSERT_OK(bricks_plan(&compute->arena, &args.sampler, &args.to_source, args.march.block, &bricks));
    ck_assert_int_gt(bricks.cell_count, 0);
    ASSERT_OK(compute_alloc(compute, "output", sizeof found[0], &args.output));
    for (int in_bricks = 1; in_bricks >= 0; in_bricks--) {
        ASSERT_OK(resample_block(compute, args, in_bricks ? &bricks : NULL, &(FloatOutput){0}));
        ASSERT_OK(compute_download(compute, found[in_bricks], args.output, sizeof found[0]));
    }
    ck_assert_int_eq(count_differences(found[0], found[1], SITES), 0);
}

UNIT_TEST(bricks_agree_with_sampling_in_place)
{
    for (Border border = BORDER_REFLECT; border <= BORDER_CONSTANT; border++) {
        check_bricks(1, border, 0.5 + 0.7 * border);
        if (border != BORDER_NEAREST) /* which needs the margin that real coefficients have */
            check_bricks(3, border, 3 - 0.6 * border);
    }
}
