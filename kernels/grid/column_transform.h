/* Fourier transforms of many columns side by side, in place. The forward one decimates in frequency and the inverse in
 * time, so the frequencies stay in a scrambled order that only the two of them know. */
#pragma once

#include "kernels/grid/waves.h"

typedef struct {
    Wave *first;
    int count; /* of rows: a product of twos and threes */
    int64_t pitch, width;
    const Complex *roots; /* exp(-2πi k / count), `root_step` apart */
    int64_t root_step;
} Columns;

SPECIALIZED Wave wave_sum(Wave a, Wave b)
{
    return wave_of(a.re + b.re, a.im + b.im);
}

SPECIALIZED Wave wave_difference(Wave a, Wave b)
{
    return wave_of(a.re - b.re, a.im - b.im);
}

/* Times -i, or i for the inverse. */
SPECIALIZED Wave quarter_turn(Wave a, bool inverse)
{
    return inverse ? wave_of(-a.im, a.re) : wave_of(a.im, -a.re);
}

SPECIALIZED void small_transform(Wave at[4], int radix, bool inverse)
{
    if (radix == 2) {
        const Wave difference = wave_difference(at[0], at[1]);
        at[0] = wave_sum(at[0], at[1]);
        at[1] = difference;
    } else if (radix == 3) {
        const float sine = 0.866025404f;
        const Wave sum = wave_sum(at[1], at[2]), turned = quarter_turn(wave_difference(at[1], at[2]), inverse);
        const Wave middle = wave_of(at[0].re - 0.5f * sum.re, at[0].im - 0.5f * sum.im);
        const Wave across = wave_of(sine * turned.re, sine * turned.im);
        at[0] = wave_sum(at[0], sum);
        at[1] = wave_sum(middle, across);
        at[2] = wave_difference(middle, across);
    } else {
        const Wave even = wave_sum(at[0], at[2]), odd = wave_sum(at[1], at[3]);
        const Wave middle = wave_difference(at[0], at[2]),
                   across = quarter_turn(wave_difference(at[1], at[3]), inverse);
        at[0] = wave_sum(even, odd);
        at[1] = wave_sum(middle, across);
        at[2] = wave_difference(even, odd);
        at[3] = wave_difference(middle, across);
    }
}

SPECIALIZED void butterfly_rows(const Columns *columns, int row, int radix, bool inverse, bool twiddled)
{
    const int64_t apart = columns->count / radix * columns->pitch;
    Wave twiddles[4], *first = columns->first + row * columns->pitch, *end = first + columns->width;
    UNROLL
    for (int i = 1; i < radix; i++) {
        const Complex root = columns->roots[columns->root_step * i * row];
        twiddles[i] = wave_of_one((Complex){root.re, inverse ? -root.im : root.im});
    }
    for (; first < end; first++) {
        Wave at[4];
        UNROLL
        for (int i = 0; i < radix; i++) {
            const Wave cell = wave_of(first[i * apart].re, first[i * apart].im);
            at[i] = twiddled && inverse && i ? wave_times(cell, twiddles[i]) : cell;
        }
        small_transform(at, radix, inverse);
        UNROLL
        for (int i = 0; i < radix; i++) {
            const Wave cell = twiddled && !inverse && i ? wave_times(at[i], twiddles[i]) : at[i];
            copy_wave(&first[i * apart], &cell);
        }
    }
}

SPECIALIZED void run_radix(const Columns *columns, int radix, bool inverse)
{
    butterfly_rows(columns, 0, radix, inverse, false);
    for (int row = 1; row < columns->count / radix; row++)
        butterfly_rows(columns, row, radix, inverse, true);
}

DEVICE int first_radix(int count)
{
    return count % 4 == 0 ? 4 : count % 3 == 0 ? 3 : 2;
}

SPECIALIZED void run_stage(const Columns *columns, bool inverse)
{
    const int radix = first_radix(columns->count);
    if (radix == 4)
        run_radix(columns, 4, inverse);
    else if (radix == 3)
        run_radix(columns, 3, inverse);
    else
        run_radix(columns, 2, inverse);
}

/* Depth first, so that the later stages find their rows in the first cache. The inverse does not divide by the count.
 */
static void transform_columns(const Columns *columns, bool inverse)
{
    if (columns->count == 1)
        return;
    if (!inverse)
        run_stage(columns, false);
    const int radix = first_radix(columns->count);
    Columns part = *columns;
    part.count /= radix;
    part.root_step *= radix;
    for (int i = 0; i < radix; i++) {
        part.first = columns->first + part.pitch * part.count * i;
        transform_columns(&part, inverse);
    }
    if (inverse)
        run_stage(columns, true);
}
