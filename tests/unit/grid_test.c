/* The CPU's second FFT serves only kernels too large for a quick request, so each FFT is run by name here. */
#include "kernels/grid/convolution.h"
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

/* With a NaN, and with room for one pair of tiles or for many. */
static void check_fft(const int32_t size[3], Border border, size_t room)
{
    Compute *compute = unit_compute();
    uint64_t seed = 1;
    const int count = size[0] * size[1] * size[2];
    for (int i = 0; i < count; i++)
        weights[i] = (float)(unit_random(&seed) / count);
    Volume input = random_volume(border);
    ASSERT_OK(compute_upload(compute, (float *)input.data + NX + 3, &(float){NAN}, sizeof(float)));
    Convolution taps;
    FloatOutput output = {0};
    ASSERT_OK(convolution_of_kernel(compute->tuning, &compute->arena, weights, size, &input, 0, &taps));
    ASSERT_OK(DEVICE_NEW(compute, "output", CELLS, &output.values));
    ASSERT_OK(convolution_run(compute, &taps, &input, input.held, &output));
    ASSERT_OK(compute_download(compute, results[0], output.values, sizeof values));
    for (const Fft *const *fft = device_ffts(compute->tuning); *fft; fft++) {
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
