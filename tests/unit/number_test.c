#include "protocol/formats/number.h"
#include "protocol/number_text.h"
#include "unit.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const char *text_of(Dtype dtype, const void *value)
{
    static char text[64];
    Writer writer = {0};
    write_element(&writer, dtype, value, 0);
    writer_bytes(&writer, "", 1);
    memcpy(text, writer.data, writer.size);
    writer_discard(&writer);
    return text;
}

static double parsed(const char *text)
{
    const uint8_t *start = (const uint8_t *)text, *end = start + strlen(text);
    double value = NAN;
    return parse_number(start, end, '.', &value) == end ? value : NAN;
}

UNIT_TEST(numbers_are_written_in_their_shortest_form)
{
    ck_assert_str_eq(text_of(DTYPE_F32, &(float){0.1f}), "0.1");
    ck_assert_str_eq(text_of(DTYPE_F32, &(float){-250}), "-250");
    ck_assert_str_eq(text_of(DTYPE_F32, &(float){1.4142135f}), "1.4142135");
    ck_assert_str_eq(text_of(DTYPE_F64, &(double){5648340.499471}), "5648340.499471");
    ck_assert_str_eq(text_of(DTYPE_F64, &(double){0.1 + 0.2}), "0.30000000000000004");
    ck_assert_str_eq(text_of(DTYPE_F64, &(double){1e-30}), "1e-30");
    ck_assert_str_eq(text_of(DTYPE_I64, &(int64_t){INT64_MIN}), "-9223372036854775808");
}

UNIT_TEST(written_numbers_read_back_exactly_here_and_in_libc)
{
    uint64_t seed = 3;
    int wrong = 0;
    for (int round = 0; round < 50000; round++) {
        double value = (unit_random(&seed) - 0.5) * pow(10, floor(unit_random(&seed) * 50) - 25);
        float single = (float)value;
        const char *text = text_of(DTYPE_F64, &value);
        wrong += strtod(text, NULL) != value || parsed(text) != value;
        text = text_of(DTYPE_F32, &single);
        wrong += (float)strtod(text, NULL) != single || parsed(text) != strtod(text, NULL);
    }
    ck_assert_int_eq(wrong, 0);
}

UNIT_TEST(numbers_of_any_length_and_size_parse_as_in_libc)
{
    uint64_t seed = 4;
    int wrong = 0;
    for (int round = 0; round < 200000; round++) {
        char text[80];
        double value = (unit_random(&seed) - 0.5) * pow(10, floor(unit_random(&seed) * 630) - 322);
        long double halfway = ((long double)value + nextafter(value, 0)) / 2;
        snprintf(text, sizeof text, "%.*Le", (int)(unit_random(&seed) * 30), round % 2 ? halfway : value);
        wrong += parsed(text) != strtod(text, NULL);
    }
    ck_assert_int_eq(wrong, 0);
}

UNIT_TEST(ties_go_to_even_and_zeros_do_not_count)
{
    ck_assert(parsed("9007199254740993") == 9007199254740992.0);
    ck_assert(parsed("9007199254740995") == 9007199254740996.0);
    ck_assert(parsed("9007199254740993.0000000000000000001") == 9007199254740994.0);
    ck_assert(parsed("0.000000000000000000000000000000125") == 1.25e-31);
    ck_assert(parsed("9.999999999999999999e-01") == 1);
    ck_assert(parsed("0.000000000000000000e+00") == 0 && signbit(parsed("-0")));
    ck_assert(parsed("1e22") == 1e22 && parsed("123456789012345e22") == 123456789012345e22 && isnan(parsed("1e+")));
    ck_assert(isinf(parsed("1e99999999999999999999")) && parsed("1e-99999999999999999999") == 0);
    ck_assert(isinf(parsed("1e999")) && parsed("1e-999") == 0);
}

UNIT_TEST(powers_of_two_and_their_neighbours_read_back)
{
    for (int exponent = -30; exponent < 60; exponent++)
        for (int side = -1; side <= 1; side++) {
            double value = nextafter(ldexp(1, exponent), ldexp(1, exponent + side));
            ck_assert(strtod(text_of(DTYPE_F64, &value), NULL) == value);
        }
}
