/* Passes over values of any type, for `statistics`. Values that are not finite take no part. */
#pragma once

#include "kernels/clouds/ordered.h"
#include "kernels/sites/moments.h"

enum { RADIX_BITS = 8, RADIX = 1 << RADIX_BITS };

/* Each group of threads takes this many consecutive values. */
enum { VALUES_PER_GROUP = 1 << 15 };

typedef struct {
    const void *data;
    Dtype dtype;
    int64_t count;
} Values;

/* Each group writes the moments of its values, whose sums are of their differences from `centre`. */
typedef struct {
    Values values;
    double centre;
    Moments *partials;
} ValueMomentsArgs;
KERNEL_DECLARE(value_moments, ValueMomentsArgs);

/* Adds the values to `counts`, by one of two rules.
 *
 * With `edges`: to the bin [edges[i], edges[i + 1]) that holds the value; the last bin holds its upper edge too.
 * With `prefixes`: where the value's key, above the digit at `shift`, is prefixes[i], to RADIX·i + that digit.
 */
typedef struct {
    Values values;
    const double *edges;
    const uint64_t *prefixes; /* rising */
    int shift;
    int bin_count;
    uint64_t *counts;
} HistogramArgs;
KERNEL_DECLARE(histogram_values, HistogramArgs);

/* A key orders as its value does. Types that a float holds exactly have short keys, and so need half the passes. */
PORTABLE int radix_key_bits(Dtype dtype)
{
    return dtype == DTYPE_F32 || dtype_size(dtype) < 4 ? 32 : 64;
}

PORTABLE uint64_t radix_key(Dtype dtype, double value)
{
    return radix_key_bits(dtype) == 32 ? float_to_ordered((float)value) : double_to_ordered(value);
}

PORTABLE double radix_key_value(Dtype dtype, uint64_t key)
{
    return radix_key_bits(dtype) == 32 ? float_from_ordered((uint32_t)key) : double_from_ordered(key);
}
