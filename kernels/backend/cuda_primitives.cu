#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "kernels/backend/cuda_primitives.h"

template <typename Key>
static cudaError_t sort_by(cudaStream_t stream, SortPairs *pairs, void *scratch, size_t *scratch_bytes)
{
    cub::DoubleBuffer<Key> keys((Key *)pairs->keys, (Key *)pairs->spare_keys);
    cub::DoubleBuffer<uint32_t> values(pairs->values, pairs->spare_values);
    cudaError_t error = cub::DeviceRadixSort::SortPairs(scratch, *scratch_bytes, keys, values, (uint32_t)pairs->count,
                                                        0, pairs->bits, stream);
    pairs->keys = keys.Current();
    pairs->spare_keys = keys.Alternate();
    pairs->values = values.Current();
    pairs->spare_values = values.Alternate();
    return error;
}

cudaError_t cuda_sort(cudaStream_t stream, SortPairs *pairs, void *scratch, size_t *scratch_bytes)
{
    return pairs->key_size == 4 ? sort_by<uint32_t>(stream, pairs, scratch, scratch_bytes)
                                : sort_by<uint64_t>(stream, pairs, scratch, scratch_bytes);
}

cudaError_t cuda_scan(cudaStream_t stream, const uint32_t *in, uint32_t *out, int64_t count, void *scratch,
                      size_t *scratch_bytes)
{
    return cub::DeviceScan::ExclusiveSum(scratch, *scratch_bytes, in, out, (uint32_t)count, stream);
}
