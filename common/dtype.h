/* The element types of arrays. Kernels include this too. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* X(enumerator, C type) */
#define EACH_DTYPE(X)      \
    X(DTYPE_BOOL, uint8_t) \
    X(DTYPE_U8, uint8_t)   \
    X(DTYPE_I8, int8_t)    \
    X(DTYPE_U16, uint16_t) \
    X(DTYPE_I16, int16_t)  \
    X(DTYPE_U32, uint32_t) \
    X(DTYPE_I32, int32_t)  \
    X(DTYPE_I64, int64_t)  \
    X(DTYPE_F32, float)    \
    X(DTYPE_F64, double)

#define DTYPE_ENUMERATOR(name, type) name,
typedef enum { DTYPE_NONE, EACH_DTYPE(DTYPE_ENUMERATOR) DTYPE_LIMIT } Dtype;

#ifdef __CUDACC__
#define PORTABLE static inline __host__ __device__
#else
/* A function that both the host and the device may call. */
#define PORTABLE static inline
#endif

PORTABLE int dtype_size(Dtype dtype)
{
    return dtype <= DTYPE_I8 ? 1 : dtype <= DTYPE_I16 ? 2 : dtype == DTYPE_I64 || dtype == DTYPE_F64 ? 8 : 4;
}

PORTABLE bool dtype_is_float(Dtype dtype)
{
    return dtype == DTYPE_F32 || dtype == DTYPE_F64;
}

PORTABLE double dtype_load(Dtype dtype, const void *data, int64_t index)
{
    switch (dtype) {
#define LOAD_CASE(name, type) \
    case name:                \
        return (double)((const type *)data)[index];
        EACH_DTYPE(LOAD_CASE) /* NOLINT(bugprone-branch-clone): bool is stored as u8 */
#undef LOAD_CASE
    default:
        return 0;
    }
}

/* `value` must fit the type: see dtype_holds. */
PORTABLE void dtype_store(Dtype dtype, void *data, int64_t index, double value)
{
    switch (dtype) {
#define STORE_CASE(name, type)               \
    case name:                               \
        ((type *)data)[index] = (type)value; \
        break;
        EACH_DTYPE(STORE_CASE) /* NOLINT(bugprone-branch-clone): bool is stored as u8 */
#undef STORE_CASE
    default:
        break;
    }
}

const char *dtype_name(Dtype dtype); /* "f32" */

/* Whether an integer type has exactly this value. A float type takes any. */
bool dtype_holds(Dtype dtype, double value);
