/* Moving one column between an array and binary records. */
#pragma once

#include "common/dtype.h"

#include <string.h>

/* Rows to move at a time, so that their records stay in the cache from one column to the next. */
enum { STRIDED_BLOCK = 64 };

/* Rows for one core to take at a time. */
enum { ROWS_PER_TASK = 1 << 15 };

/* The usual sizes get loops of their own, in which the copy is a move or two. */
static inline void copy_strided(uint8_t *to, size_t to_stride, const uint8_t *from, size_t from_stride, int size,
                                int64_t count)
{
#define COPY_EACH(bytes)                                                                              \
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++, to += to_stride, from += from_stride) \
        memcpy(to, from, (size_t)(bytes))
#define COPY_CASE(bytes)  \
    case bytes:           \
        COPY_EACH(bytes); \
        break;
    switch (size) {
        COPY_CASE(1)
        COPY_CASE(2)
        COPY_CASE(4)
        COPY_CASE(6)
        COPY_CASE(8)
        COPY_CASE(12)
        COPY_CASE(24)
    default:
        COPY_EACH(size);
    }
#undef COPY_CASE
#undef COPY_EACH
}

#define LOAD_UNALIGNED(type, from) (*(type *)memcpy(&(type){0}, from, sizeof(type)))

/* `value` must fit the type. */
static inline void store_unaligned(Dtype dtype, uint8_t *to, double value)
{
    switch (dtype) {
#define STORE_CASE(name, type)                          \
    case name:                                          \
        memcpy(to, &(type){(type)value}, sizeof(type)); \
        break;
        EACH_DTYPE(STORE_CASE) /* NOLINT(bugprone-branch-clone): bool is stored as u8 */
#undef STORE_CASE
    default:
        break;
    }
}
