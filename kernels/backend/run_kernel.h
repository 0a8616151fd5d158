/* RUN_KERNEL(name, args, first, count, most) { … } is a KERNEL whose body takes a run of consecutive items, from
 * `first` on. The CPU gives it up to `most`, which can then share vectors. A GPU gives each thread one. */
#pragma once

#include "kernels/backend/kernel.h"

#ifdef __CUDACC__
#define RUN_KERNEL(name, args, first, count, most)                             \
    DEVICE void name##_run(const name##_args *args, int64_t first, int count); \
    KERNEL(name, given, item)                                                  \
    {                                                                          \
        name##_run(given, item, 1);                                            \
    }                                                                          \
    DEVICE void name##_run(const name##_args *args, int64_t first, int count)
#else
#define RUN_KERNEL(name, args, first, count, most)                                     \
    DEVICE void name##_run(const name##_args *args, int64_t first, int count);         \
    CPU_KERNEL(name, given, begin, end, 256)                                           \
    {                                                                                  \
        const name##_args copy = *given;                                               \
        for (int64_t item = begin; item < end; item += (most))                         \
            name##_run(&copy, item, end - item < (most) ? (int)(end - item) : (most)); \
    }                                                                                  \
    DEVICE void name##_run(const name##_args *args, int64_t first, int count)
#endif
