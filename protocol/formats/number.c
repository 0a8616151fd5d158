#include "protocol/formats/number.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_DIGITS = 19, LARGEST_EXACT_POWER = 22, LONGEST_NUMBER = 800 };

static bool is_digit(const uint8_t *at, const uint8_t *end)
{
    return at < end && (uint8_t)(*at - '0') < 10;
}

static const uint8_t *take_sign(const uint8_t *at, const uint8_t *end, bool *negative)
{
    *negative = at < end && *at == '-';
    return at + (*negative || (at < end && *at == '+'));
}

static const uint8_t *take_digits(const uint8_t *at, const uint8_t *end, uint64_t *digits)
{
    for (; is_digit(at, end); at++)
        *digits = *digits * 10 + (uint64_t)(*at - '0');
    return at;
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
    static const char *const words[] = {"nan", "infinity", "inf"};
    for (int i = 0; i < 3; i++) {
        size_t length = strlen(words[i]);
        if ((size_t)(end - at) >= length && strncasecmp((const char *)at, words[i], length) == 0) {
            *value = i == 0 ? NAN : negative ? -INFINITY : INFINITY;
            return at + length;
        }
    }
    return NULL;
}

/* strtod on the digits alone, which no locale reads differently. */
static double convert_slowly(const uint8_t *at, const uint8_t *end, int64_t exponent)
{
    char text[LONGEST_NUMBER + 24];
    int length = 0;
    for (; at < end; at++)
        if (is_digit(at, end) && length < LONGEST_NUMBER)
            text[length++] = (char)*at;
        else if (is_digit(at, end))
            exponent++;
    snprintf(text + length, sizeof text - (size_t)length, "e%lld", (long long)exponent);
    return strtod(text, NULL);
}

const uint8_t *parse_number(const uint8_t *at, const uint8_t *end, uint8_t point, double *value)
{
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    bool negative;
    uint64_t digits = 0;
    const uint8_t *first = take_sign(at, end, &negative);
    at = take_digits(first, end, &digits);
    int64_t count = at - first, exponent = 0;
    if (at < end && *at == point) {
        const uint8_t *fraction = at + 1;
        at = take_digits(fraction, end, &digits);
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
    /* Clinger's case: two exact doubles, one rounding. */
    if (count <= MOST_DIGITS && digits <= (uint64_t)1 << 53 && llabs(exponent) <= LARGEST_EXACT_POWER)
        *value = exponent < 0 ? (double)digits / powers[-exponent] : (double)digits * powers[exponent];
    else
        *value = convert_slowly(first, last, exponent);
    *value = negative ? -*value : *value;
    return at;
}
