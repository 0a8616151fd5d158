#include "kernels/rays/sample.h"

#include "kernels/backend/compute.h"

size_t sample_allot_bytes(int64_t face_count)
{
    return (size_t)(face_count + 1) * (sizeof(uint64_t) + sizeof(uint32_t)) +
           max_size(compute_sort_bytes(sizeof(uint64_t), face_count), compute_scan_bytes(face_count + 1));
}

Status sample_allot(Compute *compute, SampleArgs *args)
{
    int64_t count = args->face_count;
    TRY(DEVICE_NEW(compute, "face keys", count, &args->keys));
    TRY(DEVICE_NEW(compute, "face order", count, &args->order));
    LAUNCH(compute, sample_keys, count, args);
    TRY(COMPUTE_SORT(compute, &args->keys, &args->order, count, 64));
    compute_free(compute, args->keys);
    TRY(compute_progress(compute, 0));

    TRY(DEVICE_NEW(compute, "sample fractions", count, &args->fractions));
    TRY(DEVICE_NEW(compute, "sample starts", count + 1, &args->starts));
    LAUNCH(compute, sample_fractions, count, args);
    TRY(compute_scan(compute, args->fractions, args->fractions, count));
    LAUNCH(compute, sample_counts, count + 1, args);
    compute_free(compute, args->fractions);
    return compute_scan(compute, args->starts, args->starts, count + 1);
}
