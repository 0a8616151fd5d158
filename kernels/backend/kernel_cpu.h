/* What kernel.h means to the C compiler. */
#pragma once

#define DEVICE static inline
#define UNROLL _Pragma("GCC unroll 16")
#define VECTORIZE _Pragma("omp simd")

#define CPU_KERNEL(name, args, begin, end, grain)                                  \
    static void name##_range(const name##_args *args, int64_t begin, int64_t end); \
    static void name##_untyped(const void *untyped, int64_t from, int64_t to)      \
    {                                                                              \
        name##_range(untyped, from, to);                                           \
    }                                                                              \
    Kernel kernel_##name = {#name, name##_untyped, grain, NULL};                   \
    static void name##_range(const name##_args *args, int64_t begin, int64_t end)

#define KERNEL(name, args, index)                                           \
    static inline void name##_item(const name##_args *args, int64_t index); \
    CPU_KERNEL(name, given, begin, end, 256)                                \
    {                                                                       \
        const name##_args copy = *given; /* which no store can alias */     \
        for (int64_t item = begin; item < end; item++)                      \
            name##_item(&copy, item);                                       \
    }                                                                       \
    static inline void name##_item(const name##_args *args, int64_t index)

#define GROUP_KERNEL(name, args, group, threads, Shared, shared)                                                \
    static inline void name##_group(const name##_args *args, int64_t group, Shared *shared, int group_threads); \
    CPU_KERNEL(name, given, begin, end, 1)                                                                      \
    {                                                                                                           \
        const name##_args copy = *given;                                                                        \
        Shared memory;                                                                                          \
        for (int64_t item = begin; item < end; item++)                                                          \
            name##_group(&copy, item, &memory, threads);                                                        \
    }                                                                                                           \
    static inline void name##_group(const name##_args *args, int64_t group, Shared *shared, int group_threads)

#define PACKED_GROUP_KERNEL(name, args, group, threads, at_once, Shared, shared) \
    GROUP_KERNEL(name, args, group, threads, Shared, shared)

#define FOR_EACH_THREAD(thread) for (int thread = 0; thread < group_threads; thread++)
#define GROUP_SYNC() ((void)0)
#define PER_THREAD(type, name) type name[group_threads]
#define MINE(name, thread) name[thread]

#define DEFINE_ATOMICS(suffix, type)                                                                        \
    DEVICE type atomic_add_##suffix(type *target, type value)                                               \
    {                                                                                                       \
        return __atomic_fetch_add(target, value, __ATOMIC_ACQ_REL);                                         \
    }                                                                                                       \
    DEVICE type atomic_min_##suffix(type *target, type value)                                               \
    {                                                                                                       \
        type old = __atomic_load_n(target, __ATOMIC_RELAXED);                                               \
        while (value < old &&                                                                               \
               !__atomic_compare_exchange_n(target, &old, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) \
            continue;                                                                                       \
        return old;                                                                                         \
    }                                                                                                       \
    DEVICE type atomic_max_##suffix(type *target, type value)                                               \
    {                                                                                                       \
        type old = __atomic_load_n(target, __ATOMIC_RELAXED);                                               \
        while (value > old &&                                                                               \
               !__atomic_compare_exchange_n(target, &old, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) \
            continue;                                                                                       \
        return old;                                                                                         \
    }

DEFINE_ATOMICS(u32, uint32_t)
DEFINE_ATOMICS(u64, uint64_t)

DEVICE uint32_t atomic_swap_if_u32(uint32_t *target, uint32_t expected, uint32_t value)
{
    __atomic_compare_exchange_n(target, &expected, value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    return expected;
}

DEVICE int leading_zeros_u64(uint64_t bits)
{
    return bits ? __builtin_clzll(bits) : 64;
}

DEVICE int count_ones_u32(uint32_t bits)
{
    return __builtin_popcount(bits);
}
