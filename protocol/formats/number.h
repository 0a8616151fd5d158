/* The number parser of every text format: correctly rounded, and the same in every locale. The digits are gathered
 * inline, since a call costs a reader as much as they do. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* A double holds any 15 digits and any power of ten up to 22 exactly, and 64 bits hold any 19 digits. */
enum { EXACT_DIGITS = 15, LARGEST_EXACT_POWER = 22, MOST_DIGITS = 19 };

/* The text from `first` up to `last`, less its decimal mark, times 10^`exponent`. `digits` is that text's value, if
 * its `count` of digits allows. */
double number_from_digits(const uint8_t *first, const uint8_t *last, uint64_t digits, int64_t count, int64_t exponent);

/* "nan" or "inf", in any letter case. */
const uint8_t *parse_number_word(const uint8_t *at, const uint8_t *end, bool negative, double *value);

ALWAYS_INLINE bool is_digit(const uint8_t *at, const uint8_t *end)
{
    return at < end && (uint8_t)(*at - '0') < 10;
}

ALWAYS_INLINE const uint8_t *take_sign(const uint8_t *at, const uint8_t *end, bool *negative)
{
    uint8_t first = at < end ? *at : 0;
    *negative = first == '-';
    return at + (*negative | (first == '+'));
}

ALWAYS_INLINE const uint8_t *take_few_digits(const uint8_t *at, const uint8_t *end, uint64_t *digits)
{
    for (; is_digit(at, end); at++)
        *digits = *digits * 10 + (uint64_t)(*at - '0');
    return at;
}

/* Eight digits' values, the first in the lowest byte. */
ALWAYS_INLINE uint64_t join_digits(uint64_t word)
{
    word = (word * (10 << 8 | 1)) >> 8 & 0x00ff00ff00ff00ffu;
    word = (word * (100 << 16 | 1)) >> 16 & 0x0000ffff0000ffffu;
    return (word * (10000ull << 32 | 1)) >> 32;
}

/* Eight bytes at a time, with no branch on how many of them are digits. */
ALWAYS_INLINE const uint8_t *take_digits(const uint8_t *at, const uint8_t *end, uint64_t *digits)
{
    static const uint64_t tens[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000};
    for (uint64_t word; __builtin_expect(end - at >= 8, true); at += 8) {
        memcpy(&word, at, 8);
        word ^= 0x3030303030303030u;
        uint64_t others = ((word + 0x7676767676767676u) | word) & 0x8080808080808080u;
        if (others) {
            unsigned bit = (unsigned)__builtin_ctzll(others), count = bit / 8;
            *digits = *digits * tens[count] + join_digits(word << 8 << (63 - bit));
            return at + count;
        }
        *digits = *digits * 100000000 + join_digits(word);
    }
    return take_few_digits(at, end, digits);
}

/* Adds "e-7" or the like, if that comes next. One that is far beyond any double's stops growing. */
ALWAYS_INLINE const uint8_t *take_exponent(const uint8_t *at, const uint8_t *end, int64_t *exponent)
{
    bool negative;
    if (at == end || (*at | 0x20) != 'e')
        return at;
    const uint8_t *first = take_sign(at + 1, end, &negative), *after = first;
    int64_t written = 0;
    for (; is_digit(after, end); after++)
        written = written > INT32_MAX ? written : written * 10 + (*after - '0');
    *exponent += negative ? -written : written;
    return after > first ? after : at;
}

/* These two return the byte after the number, or NULL if none starts at `at`. */

ALWAYS_INLINE const uint8_t *parse_integer(const uint8_t *at, const uint8_t *end, int64_t *value)
{
    bool negative = false;
    uint64_t digits = 0;
    const uint8_t *first = is_digit(at, end) ? at : take_sign(at, end, &negative);
    const uint8_t *after = take_digits(first, end, &digits);
    if (after == first || after - first > MOST_DIGITS || digits > INT64_MAX)
        return NULL;
    *value = negative ? -(int64_t)digits : (int64_t)digits;
    return after;
}

/* `point` is the decimal mark. Short numbers take one exact division (Clinger, "How to read floating point numbers
 * accurately", 1990). */
ALWAYS_INLINE const uint8_t *parse_number(const uint8_t *at, const uint8_t *end, uint8_t point, double *value)
{
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    static const double signs[] = {1, -1};
    bool negative;
    uint64_t digits = 0;
    const uint8_t *first = take_sign(at, end, &negative), *last = take_few_digits(first, end, &digits);
    int64_t count = last - first, exponent = 0;
    if (last < end && *last == point) {
        const uint8_t *fraction = last + 1;
        last = take_digits(fraction, end, &digits);
        exponent = fraction - last;
        count -= exponent;
    }
    if (count == 0)
        return parse_number_word(first, end, negative, value);
    at = take_exponent(last, end, &exponent);
    bool is_short = count <= EXACT_DIGITS && exponent <= 0 && exponent >= -LARGEST_EXACT_POWER;
    *value = signs[negative] * (is_short ? (double)(int64_t)digits / powers[-exponent]
                                         : number_from_digits(first, last, digits, count, exponent));
    return at;
}
