/* Stands in for CUB's scan. */
#pragma once

#include <cuda_runtime.h>

namespace cub
{

struct DeviceScan {
    template <typename T>
    static cudaError_t ExclusiveSum(void *scratch, size_t &scratch_bytes, const T *in, T *out, uint32_t count,
                                    cudaStream_t stream)
    {
        auto scan = [=] {
            T sum = 0;
            for (uint32_t i = 0; i < count; i++) {
                T value = in[i];
                out[i] = sum;
                sum += value;
            }
        };
        if (scratch)
            emulator::enqueue(stream, emulator::work_of(scan));
        else
            scratch_bytes = 1;
        return cudaGetLastError();
    }
};

} // namespace cub
