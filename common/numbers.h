/* Small tools for numbers on the host. */
#pragma once

#include <stdint.h>

/* For qsort and bsearch. Neither may be NaN. */
static inline int compare_doubles(const void *one, const void *other)
{
    double a = *(const double *)one, b = *(const double *)other;
    return (a > b) - (a < b);
}

/* SplitMix64's finaliser: each bit of the input changes about half of the output's. */
static inline uint64_t mix_bits(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}
