/* Long numbers take one wide product (Lemire, "Number parsing at a gigabyte per second", 2021), and the few that it
 * leaves in doubt go to strtod. */
#include "protocol/formats/number.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { LARGEST_POWER = 280, LONGEST_NUMBER = 800 };

typedef unsigned __int128 Wide;

/* 10^n, as `mantissa` × 2^`exponent`, rounded down. */
typedef struct {
    uint64_t mantissa;
    int exponent;
} Power;

static Power wide_powers[2 * LARGEST_POWER + 1];

/* Carries 120 bits from one power to the next, so that the top 64 stay within a unit. */
__attribute__((constructor)) static void fill_wide_powers(void)
{
    for (int step = -1; step <= 1; step += 2) {
        Wide mantissa = (Wide)1 << 119;
        for (int n = 0, exponent = -119; abs(n) <= LARGEST_POWER; n += step) {
            wide_powers[LARGEST_POWER + n] = (Power){(uint64_t)(mantissa >> 56), exponent + 56};
            mantissa = step > 0 ? mantissa * 10 : (mantissa << 4) / 10;
            for (exponent -= step > 0 ? 0 : 4; mantissa >> 120; exponent++)
                mantissa >>= 1;
        }
    }
}

const uint8_t *parse_number_word(const uint8_t *at, const uint8_t *end, bool negative, double *value)
{
    static const char *const words[] = {"nan(ind)", "nan", "infinity", "inf"}; /* the first is Visual C's */
    for (int i = 0; i < 4; i++) {
        size_t length = strlen(words[i]);
        if ((size_t)(end - at) >= length && strncasecmp((const char *)at, words[i], length) == 0) {
            *value = i < 2 ? NAN : negative ? -INFINITY : INFINITY;
            return at + length;
        }
    }
    return NULL;
}

/* False if the product is within `doubt` units of halfway between two doubles. */
static inline bool convert_widely(uint64_t digits, int64_t exponent, uint64_t doubt, double *value)
{
    if (digits == 0 || llabs(exponent) > LARGEST_POWER) {
        *value = 0;
        return digits == 0;
    }
    Power power = wide_powers[LARGEST_POWER + exponent];
    int shift = __builtin_clzll(digits);
    uint64_t top = (uint64_t)((Wide)(digits << shift) * power.mantissa >> 64);
    int spare = 10 + (int)(top >> 63);
    uint64_t half = (uint64_t)1 << (spare - 1);
    /* The leading bit, and any carry out of the rounding, add themselves to the exponent. */
    uint64_t bits = ((uint64_t)(power.exponent - shift + 64 + spare + 1074) << 52) + (((top >> (spare - 1)) + 1) >> 1);
    memcpy(value, &bits, sizeof bits);
    return half - (top & (2 * half - 1)) > doubt;
}

/* More digits than 64 bits hold, or a case of doubt. strtod gets the digits alone, which no locale reads differently.
 */
__attribute__((noinline)) static double convert_slowly(const uint8_t *at, const uint8_t *end, int64_t exponent)
{
    char text[LONGEST_NUMBER + 24];
    int length = 0;
    uint64_t digits = 0;
    for (; at < end; at++) {
        if (!is_digit(at, end) || (length == 0 && *at == '0'))
            continue;
        digits = length < MOST_DIGITS ? digits * 10 + (uint64_t)(*at - '0') : digits;
        if (length < LONGEST_NUMBER)
            text[length++] = (char)*at;
        else
            exponent++;
    }
    double value;
    if (convert_widely(digits, exponent + (length > MOST_DIGITS ? length - MOST_DIGITS : 0), 24, &value))
        return value;
    snprintf(text + length, sizeof text - (size_t)length, "e%lld", (long long)exponent);
    return strtod(text, NULL);
}

double number_from_digits(const uint8_t *first, const uint8_t *last, uint64_t digits, int64_t count, int64_t exponent)
{
    double value;
    if (count <= MOST_DIGITS && convert_widely(digits, exponent, 2, &value))
        return value;
    return convert_slowly(first, last, exponent);
}
