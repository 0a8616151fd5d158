#include "protocol/number_text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* The powers of ten that a double holds exactly. */
static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

/* Writes digits / 10^decimals. */
static void write_fixed(Writer *writer, bool negative, uint64_t digits, int decimals)
{
    for (; decimals > 0 && digits % 10 == 0; decimals--)
        digits /= 10;
    char text[32], *start = text + sizeof text;
    for (int place = 0; digits || place <= decimals; place++) {
        if (place == decimals && decimals > 0)
            *--start = '.';
        *--start = (char)('0' + digits % 10);
        digits /= 10;
    }
    if (negative)
        *--start = '-';
    writer_bytes(writer, start, (size_t)(text + sizeof text - start));
}

void write_integer(Writer *writer, int64_t value)
{
    write_fixed(writer, value < 0, value < 0 ? -(uint64_t)value : (uint64_t)value, 0);
}

/* Tries `fewest` to `most` significant digits. Both operands of the division are exact, so it rounds as a reader will.
 */
static bool write_plain(Writer *writer, double value, bool single, int fewest, int most)
{
    double magnitude = fabs(value);
    if (magnitude != 0 && (magnitude < 1e-5 || magnitude >= powers[most]))
        return false;
    int whole_digits = magnitude == 0 ? 1 : (int)floor(log10(magnitude)) + 1;
    for (int significant = fewest; significant <= most; significant++) {
        int decimals = significant > whole_digits ? significant - whole_digits : 0;
        double digits = nearbyint(magnitude * powers[decimals]), read = digits / powers[decimals];
        if (single ? (float)read == (float)magnitude : read == magnitude) {
            write_fixed(writer, signbit(value), (uint64_t)digits, decimals);
            return true;
        }
    }
    return false;
}

/* 16 or 17 digits, in exact integers: they read back if they are nearer than half the gap to the next double. */
static bool write_long(Writer *writer, double value)
{
    typedef unsigned __int128 Wide;
    double magnitude = fabs(value);
    if (!(magnitude >= 1e-5 && magnitude < 1e15))
        return false;
    int exponent, whole_digits = (int)floor(log10(magnitude)) + 1;
    uint64_t mantissa = (uint64_t)ldexp(frexp(magnitude, &exponent), 53);
    int shift = 53 - exponent;
    for (int decimals = 16 - whole_digits; decimals <= 17 - whole_digits; decimals++) {
        Wide scale = (Wide)powers[decimals], exact = mantissa * scale;
        Wide digits = (exact + ((Wide)1 << (shift - 1))) >> shift, written = digits << shift;
        /* Below a power of two the gap is half as wide. */
        Wide miss = written >= exact ? written - exact : (exact - written) * (mantissa == (uint64_t)1 << 52 ? 2 : 1);
        if (2 * miss < scale) {
            write_fixed(writer, signbit(value), (uint64_t)digits, decimals);
            return true;
        }
    }
    return false;
}

static void write_general(Writer *writer, double value, bool single, int fewest)
{
    char text[32];
    for (int significant = fewest; significant <= 17; significant++) {
        snprintf(text, sizeof text, "%.*g", significant, isnan(value) ? NAN : value);
        double read = strtod(text, NULL);
        if (!isfinite(value) || (single ? (float)read == (float)value : read == value))
            break;
    }
    writer_text(writer, text);
}

void write_float(Writer *writer, float value)
{
    if (!isfinite(value) || !write_plain(writer, value, true, 6, 9))
        write_general(writer, value, true, 6);
}

void write_double(Writer *writer, double value)
{
    if (!isfinite(value) || !(write_plain(writer, value, false, 15, 15) || write_long(writer, value)))
        write_general(writer, value, false, 15);
}

void write_element(Writer *writer, Dtype dtype, const void *data, int64_t index)
{
    if (dtype == DTYPE_F32)
        write_float(writer, ((const float *)data)[index]);
    else if (dtype == DTYPE_F64)
        write_double(writer, ((const double *)data)[index]);
    else if (dtype == DTYPE_I64)
        write_integer(writer, ((const int64_t *)data)[index]);
    else
        write_integer(writer, (int64_t)dtype_load(dtype, data, index));
}
