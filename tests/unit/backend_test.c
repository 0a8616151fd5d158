#include "kernels/backend/cpu_primitives.h"
#include "unit.h"

enum { COUNT = 70001 };

static uint64_t keys[COUNT], sorted_keys[COUNT];
static uint32_t values[COUNT], results[COUNT];

UNIT_TEST(an_interrupted_sort_on_the_cpu_moves_nothing_more)
{
    uint32_t given[] = {3, 1}, spare[4] = {0}, scratch[1 << 10];
    ck_assert_uint_le(cpu_sort_scratch_bytes(2), sizeof scratch);
    cpu_sort(&(SortPairs){given, spare, given, spare + 2, sizeof *given, 2, 2, &(int){true}}, scratch);
    ck_assert_mem_eq(spare, (uint32_t[4]){0}, sizeof spare);
}

UNIT_TEST(sort_is_stable_and_reads_only_the_low_bits)
{
    Compute *compute = unit_compute();
    uint64_t seed = 1, low = ((uint64_t)1 << 37) - 1, *device_keys;
    uint32_t *device_values;
    for (uint32_t i = 0; i < COUNT; i++) {
        keys[i] = (uint64_t)(unit_random(&seed) * 5000) * 27000011 + ((uint64_t)i << 40);
        values[i] = i;
    }
    ASSERT_OK(compute_upload_new(compute, "keys", keys, sizeof keys, &device_keys));
    ASSERT_OK(compute_upload_new(compute, "values", values, sizeof values, &device_values));
    ASSERT_OK(COMPUTE_SORT(compute, &device_keys, &device_values, COUNT, 37));
    ASSERT_OK(compute_download(compute, sorted_keys, device_keys, sizeof keys));
    ASSERT_OK(compute_download(compute, results, device_values, sizeof values));

    int wrong = 0;
    for (int i = 1; i < COUNT; i++) {
        uint64_t before = sorted_keys[i - 1] & low, key = sorted_keys[i] & low;
        wrong += sorted_keys[i] != keys[results[i]] || before > key || (before == key && results[i - 1] >= results[i]);
    }
    ck_assert_int_eq(wrong, 0);
    ck_assert_uint_le(compute->peak_bytes, sizeof keys + sizeof values + compute_sort_bytes(8, COUNT));
}

UNIT_TEST(scan_sums_what_comes_before)
{
    Compute *compute = unit_compute();
    uint32_t *device;
    for (uint32_t i = 0; i < COUNT; i++)
        values[i] = i % 2 ? 3 : 0;
    ASSERT_OK(compute_upload_new(compute, "values", values, sizeof values, &device));
    ASSERT_OK(compute_scan(compute, device, device, COUNT));
    ASSERT_OK(compute_download(compute, results, device, sizeof results));

    int wrong = 0;
    for (uint32_t i = 0; i < COUNT; i++)
        wrong += results[i] != i / 2 * 3;
    ck_assert_int_eq(wrong, 0);
    ck_assert_uint_le(compute->peak_bytes, sizeof values + compute_scan_bytes(COUNT));
}

UNIT_TEST(freeing_since_a_mark_spares_older_memory)
{
    Compute *compute = unit_compute();
    float *older, *newer;
    ASSERT_OK(DEVICE_NEW(compute, "older", 100, &older));
    int64_t mark = compute_mark(compute);
    ASSERT_OK(DEVICE_NEW(compute, "newer", 50, &newer));
    compute_free_since(compute, mark);
    ck_assert_uint_eq(compute->held_bytes, 400);
    ck_assert_uint_eq(compute->device->used, 400);
    ck_assert_uint_eq(compute->peak_bytes, 600);
}
