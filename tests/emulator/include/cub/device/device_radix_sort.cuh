/* Stands in for CUB's sort. */
#pragma once

#include <cuda_runtime.h>

namespace cub
{

template <typename T> struct DoubleBuffer {
    T *current, *alternate;

    DoubleBuffer(T *current, T *alternate) : current(current), alternate(alternate)
    {
    }

    T *Current() const
    {
        return current;
    }
    T *Alternate() const
    {
        return alternate;
    }
};

struct DeviceRadixSort {
    /* Each pass sorts by one digit, from the current buffers into the alternate ones. */
    template <typename Key, typename Value>
    static cudaError_t SortPairs(void *scratch, size_t &scratch_bytes, DoubleBuffer<Key> &keys,
                                 DoubleBuffer<Value> &values, uint32_t count, int first_bit, int end_bit,
                                 cudaStream_t stream)
    {
        enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };
        if (!scratch)
            scratch_bytes = (DIGITS + 1) * sizeof(uint32_t);
        for (int bit = first_bit; scratch && bit < end_bit; bit += DIGIT_BITS) {
            auto pass = [=, starts = (uint32_t *)scratch, mask = (1u << min(end_bit - bit, DIGIT_BITS)) - 1] {
                memset(starts, 0, (DIGITS + 1) * sizeof *starts);
                for (uint32_t i = 0; i < count; i++)
                    starts[(keys.current[i] >> bit & mask) + 1]++;
                for (int digit = 0; digit < DIGITS; digit++)
                    starts[digit + 1] += starts[digit];
                for (uint32_t i = 0; i < count; i++) {
                    uint32_t place = starts[keys.current[i] >> bit & mask]++;
                    keys.alternate[place] = keys.current[i];
                    values.alternate[place] = values.current[i];
                }
            };
            emulator::enqueue(stream, emulator::work_of(pass));
            keys = {keys.alternate, keys.current};
            values = {values.alternate, values.current};
        }
        return cudaGetLastError();
    }
};

} // namespace cub
