/* The daemon sweeps only large rasters, and only on a GPU. These hold the sweep to the exact horizons on any backend.
 */
#include "kernels/sky/raster_pass.h"
#include "unit.h"

enum { COLUMNS = 203, ROWS = 150, CELLS = COLUMNS * ROWS, AZIMUTHS = 64 };

static float heights[CELLS], swept[CELLS], exact[CELLS];

/* The cosine sky view of some rows of `heights`, whose cells are 1 wide and 1.3 tall, north-up. */
static void find_views(bool sweeps, int first_row, int rows, float lift, float *views)
{
    Compute *compute = unit_compute();
    RasterPass plan = {
        .sky = {.metric = {{1, 0}, {0, -1 / 1.3f}}, .max_distance = INFINITY},
        .source = {heights, .height_dtype = DTYPE_F32, .columns = COLUMNS, .rows = ROWS, .z_scale = 1},
        .strip_rows = ROWS,
        .batch = 32,
        .sweeps = sweeps,
        .on_surface = true,
        .on_centres = true,
        .lift = lift,
        .dome = {.count = AZIMUTHS, .by_cosine = true, .view_weight = 1.0f / AZIMUTHS, .angle_output = -1},
        .outputs = {{SKY_OUTPUT_SUM, .factors[SUM_VIEW] = 1}},
    };
    Azimuth azimuths[AZIMUTHS];
    for (int i = 0; i < AZIMUTHS; i++) {
        azimuths[i] = (Azimuth){(float)sin(2 * PI * i / AZIMUTHS), (float)cos(2 * PI * i / AZIMUTHS)};
        azimuths[i].heading = heading_of(&plan.sky.metric, azimuths[i].east, azimuths[i].north);
    }
    float *transposed;
    ASSERT_OK(compute_upload_new(compute, "azimuths", azimuths, sizeof azimuths, &plan.dome.azimuths));
    ASSERT_OK(terrain_allocate(compute, &plan.source, ROWS, &plan.sky.terrain));
    ASSERT_OK(terrain_load(compute, &plan.source, 0, ROWS, &plan.sky.terrain));
    ASSERT_OK(terrain_transpose(compute, &plan.sky.terrain, &transposed));
    plan.transposed_heights = transposed;

    int32_t tiles = (int32_t)divide_up(COLUMNS, SITE_TILE_THREADS);
    SiteChunk chunk = {.count = COLUMNS * rows,
                       .threads = tiles * SITE_TILE_THREADS * rows,
                       .to_local = affine_identity(),
                       .start = {0, first_row, 0},
                       .size = {COLUMNS, rows, 1},
                       .tile_bits = {5},
                       .tiles = {tiles, rows, 1}};
    size_t bytes = (size_t)chunk.count * sizeof *views;
    ASSERT_OK(compute_alloc(compute, "views", bytes, &chunk.outputs[0]));
    ASSERT_OK(raster_pass_chunk(compute, &chunk, &plan));
    ASSERT_OK(compute_download(compute, views, chunk.outputs[0], bytes));
}

static void assert_sweep_within(float lift, double mean, double worst_percent)
{
    find_views(true, 0, ROWS, lift, swept);
    find_views(false, 0, ROWS, lift, exact);
    double total = 0;
    int far_off = 0;
    for (int i = 0; i < CELLS; i++) {
        ck_assert(isnan(swept[i]) == isnan(heights[i]));
        total += isnan(heights[i]) ? 0 : fabsf(swept[i] - exact[i]);
        far_off += fabsf(swept[i] - exact[i]) > worst_percent;
    }
    ck_assert_double_lt(total / CELLS, mean);
    ck_assert_int_lt(far_off, CELLS / 100);
}

static void build_town_with_a_lake(void)
{
    uint64_t seed = 1;
    for (int i = 0; i < CELLS; i++)
        heights[i] = 0.05f * (float)(i % COLUMNS);
    for (int block = 0; block <= 100; block++) {
        int left = (int)(unit_random(&seed) * (COLUMNS - 9)), top = (int)(unit_random(&seed) * (ROWS - 7));
        float roof = block == 100 ? NAN : (float)(10 + 15 * unit_random(&seed));
        for (int cell = 0; cell < 9 * 7; cell++)
            heights[(top + cell / 9) * COLUMNS + left + cell % 9] = roof;
    }
}

UNIT_TEST(the_sweep_is_close_in_a_town)
{
    build_town_with_a_lake();
    assert_sweep_within(1.5f, 0.004, 0.02);
}

UNIT_TEST(the_sweep_is_unbiased_on_a_dome_that_overflows_its_stacks)
{
    for (int i = 0; i < CELLS; i++) {
        int x = i % COLUMNS - 140, y = i / COLUMNS - 60;
        heights[i] = (float)(-0.005 * (x * x + y * y));
    }
    assert_sweep_within(4, 0.001, 0.005);
}

UNIT_TEST(some_rows_are_swept_as_they_are_in_the_whole)
{
    enum { FIRST = 37, COUNT = 50 };
    static float part[COUNT * COLUMNS];
    build_town_with_a_lake();
    find_views(true, 0, ROWS, 0, swept);
    find_views(true, FIRST, COUNT, 0, part);
    for (int i = 0; i < COUNT * COLUMNS; i++)
        ck_assert(isnan(part[i]) ? isnan(swept[FIRST * COLUMNS + i]) : part[i] == swept[FIRST * COLUMNS + i]);
}
