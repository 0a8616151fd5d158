/* Scalar helpers for both compilers. */
#pragma once

#include "kernels/backend/kernel.h"

#include <math.h>

#define PI 3.14159265358979323846
#define RADIANS_PER_DEGREE (PI / 180)

/* One instruction on either backend. With a NaN they give `b` on the CPU and the other operand on a GPU, so pass what
 * may be NaN as `a`. */
PORTABLE float min_f(float a, float b)
{
#ifdef __CUDA_ARCH__
    return fminf(a, b);
#else
    return a < b ? a : b;
#endif
}

PORTABLE float max_f(float a, float b)
{
#ifdef __CUDA_ARCH__
    return fmaxf(a, b);
#else
    return a > b ? a : b;
#endif
}

/* NaN becomes `low`. */
PORTABLE float clamp_f(float value, float low, float high)
{
    return min_f(max_f(value, low), high);
}

PORTABLE int min_i(int a, int b)
{
    return a < b ? a : b;
}

PORTABLE int max_i(int a, int b)
{
    return a > b ? a : b;
}

PORTABLE int64_t min_i64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

PORTABLE int64_t max_i64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

PORTABLE size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

PORTABLE size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

PORTABLE int64_t divide_up(int64_t count, int64_t each)
{
    return (count + each - 1) / each;
}

/* Use this for (double)(float)value: GCC 12 drops two such roundings when it vectorises them side by side. */
PORTABLE double round_to_float(double value)
{
    volatile float rounded = (float)value;
    return rounded;
}

/* A product that is never fused into a sum. The C compiler runs with -ffp-contract=off, so there only fmaf fuses. */
PORTABLE float multiply_unfused(float a, float b)
{
#ifdef __CUDA_ARCH__
    return __fmul_rn(a, b);
#else
    return a * b;
#endif
}

/* a · b − c · d, without cancellation, and so with its exact sign (Kahan). */
DEVICE float difference_of_products(float a, float b, float c, float d)
{
    float rounded = multiply_unfused(c, d);
    return fmaf(a, b, -rounded) + fmaf(-c, d, rounded);
}
