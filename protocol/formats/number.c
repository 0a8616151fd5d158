/* Short numbers by Clinger ("How to read floating point numbers accurately", 1990), long ones by one wide product
 * (Lemire, "Number parsing at a gigabyte per second", 2021), and the few that it leaves in doubt by strtod. */
#include "protocol/formats/number.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { EXACT_DIGITS = 15, MOST_DIGITS = 19, LARGEST_EXACT_POWER = 22, LARGEST_POWER = 280, LONGEST_NUMBER = 800 };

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

static inline bool is_digit(const uint8_t *at, const uint8_t *end)
{
    return at < end && (uint8_t)(*at - '0') < 10;
}

static inline const uint8_t *take_sign(const uint8_t *at, const uint8_t *end, bool *negative)
{
    uint8_t first = at < end ? *at : 0;
    *negative = first == '-';
    return at + (*negative | (first == '+'));
}

static inline const uint8_t *take_digits(const uint8_t *at, const uint8_t *end, uint64_t *digits)
{
    for (; is_digit(at, end); at++)
        *digits = *digits * 10 + (uint64_t)(*at - '0');
    return at;
}

/* Fractions are long, so they go eight bytes at a time. */
static inline const uint8_t *take_fraction(const uint8_t *at, const uint8_t *end, uint64_t *digits)
{
    static const uint64_t tens[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
    for (uint64_t word; end - at >= 8; at += 8) {
        memcpy(&word, at, 8);
        word ^= 0x3030303030303030u;
        uint64_t others = ((word + 0x7676767676767676u) | word) & 0x8080808080808080u;
        int count = others ? __builtin_ctzll(others) / 8 : 8;
        word = word << (32 - 4 * count) << (32 - 4 * count);
        word = (word * (10 << 8 | 1)) >> 8 & 0x00ff00ff00ff00ffu;
        word = (word * (100 << 16 | 1)) >> 16 & 0x0000ffff0000ffffu;
        *digits = *digits * tens[count] + ((word * (10000ull << 32 | 1)) >> 32);
        if (others)
            return at + count;
    }
    return take_digits(at, end, digits);
}

const uint8_t *parse_integer(const uint8_t *at, const uint8_t *end, int64_t *value)
{
    bool negative;
    uint64_t digits = 0;
    const uint8_t *first = take_sign(at, end, &negative), *after = take_digits(first, end, &digits);
    if (after == first || after - first > MOST_DIGITS || digits > INT64_MAX)
        return NULL;
    *value = negative ? -(int64_t)digits : (int64_t)digits;
    return after;
}

static const uint8_t *parse_word(const uint8_t *at, const uint8_t *end, bool negative, double *value)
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

const uint8_t *parse_number(const uint8_t *at, const uint8_t *end, uint8_t point, double *value)
{
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    static const double signs[] = {1, -1};
    bool negative;
    uint64_t digits = 0;
    const uint8_t *first = take_sign(at, end, &negative);
    at = take_digits(first, end, &digits);
    int64_t count = at - first, exponent = 0;
    if (at < end && *at == point) {
        const uint8_t *fraction = at + 1;
        at = take_fraction(fraction, end, &digits);
        exponent = fraction - at;
        count -= exponent;
    }
    if (count == 0)
        return parse_word(first, end, negative, value);

    const uint8_t *last = at, *after;
    int64_t written;
    if (at < end && (*at | 0x20) == 'e' && (after = parse_integer(at + 1, end, &written))) {
        exponent += written > INT32_MAX ? INT32_MAX : written < INT32_MIN ? INT32_MIN : written;
        at = after;
    }
    double magnitude;
    if (count <= EXACT_DIGITS && exponent >= -LARGEST_EXACT_POWER && exponent <= LARGEST_EXACT_POWER)
        magnitude =
            exponent <= 0 ? (double)(int64_t)digits / powers[-exponent] : (double)(int64_t)digits * powers[exponent];
    else if (count > MOST_DIGITS || !convert_widely(digits, exponent, 2, &magnitude))
        magnitude = convert_slowly(first, last, exponent);
    *value = magnitude * signs[negative];
    return at;
}
