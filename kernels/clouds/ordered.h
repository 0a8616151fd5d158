/* Doubles as unsigned numbers that order the same way, as kernel.h has for floats. */
#pragma once

#include "kernels/backend/kernel.h"

#define DOUBLE_SIGN_BIT ((uint64_t)1 << 63)

PORTABLE uint64_t double_to_ordered(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits >> 63 ? ~bits : bits | DOUBLE_SIGN_BIT;
}

PORTABLE double double_from_ordered(uint64_t ordered)
{
    uint64_t bits = ordered >> 63 ? ordered & ~DOUBLE_SIGN_BIT : ~ordered;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
