/* Complex numbers, one in each lane. */
#pragma once

#include "kernels/grid/fft.h"
#include "kernels/grid/lanes.h"

/* LANES neighbouring cells. Tiles and spectra are stored as these. */
typedef struct __attribute__((aligned(8))) {
    Lanes re, im;
} Wave;

SPECIALIZED Wave wave_of(Lanes re, Lanes im)
{
    Wave made = {re, im};
    return made;
}

SPECIALIZED Wave wave_of_one(Complex value)
{
    return wave_of(lanes_of(value.re), lanes_of(value.im));
}

SPECIALIZED Wave wave_times(Wave a, Wave b)
{
    return wave_of(lanes_fma(a.re, b.re, -a.im * b.im), lanes_fma(a.re, b.im, a.im * b.re));
}

/* GCC copies a struct in half vectors, and a load of a whole one then waits for both stores. */
SPECIALIZED void copy_wave(Wave *to, const Wave *from)
{
#ifdef __CUDACC__
    *to = *from;
#else
    to->re = from->re;
    to->im = from->im;
#endif
}
