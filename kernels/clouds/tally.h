/* Passes over values of any type, for `statistics`. Values that are not finite take no part. */
#pragma once

#include "kernels/clouds/ordered.h"
#include "kernels/sites/moments.h"

enum { TALLY_DIGIT_BITS = 8, TALLY_DIGITS = 1 << TALLY_DIGIT_BITS };

/* Each group takes this many values, one run after another. */
enum { TALLY_GROUP_VALUES = 1 << 15 };

typedef struct {
    const void *data;
    Dtype dtype;
    int64_t count;
} TallyValues;

/* Each group writes the figures of its values, whose sums are of their differences from `centre`. */
typedef struct {
    TallyValues values;
    double centre;
    Moments *partials;
} TallyMomentsArgs;
KERNEL_DECLARE(tally_moments, TallyMomentsArgs);

/* Adds the values to `counts`, by one of two rules.
 *
 * With `edges`: to the bin [edges[i], edges[i + 1]) that holds the value; the last bin holds its upper edge too.
 * With `prefixes`: where the value's key, above the digit at `shift`, is prefixes[i], to TALLY_DIGITS·i + that digit.
 */
typedef struct {
    TallyValues values;
    const double *edges;
    const uint64_t *prefixes; /* rising */
    int shift;
    int bin_count;
    uint64_t *counts;
} TallyBinsArgs;
KERNEL_DECLARE(tally_bins, TallyBinsArgs);

/* A key orders as its value does. Types that a float holds exactly have short keys, and so need half the passes. */
PORTABLE int tally_key_bits(Dtype dtype)
{
    return dtype == DTYPE_F32 || dtype_size(dtype) < 4 ? 32 : 64;
}

PORTABLE uint64_t tally_key(Dtype dtype, double value)
{
    return tally_key_bits(dtype) == 32 ? float_to_ordered((float)value) : double_to_ordered(value);
}

PORTABLE double tally_key_value(Dtype dtype, uint64_t key)
{
    return tally_key_bits(dtype) == 32 ? float_from_ordered((uint32_t)key) : double_from_ordered(key);
}
