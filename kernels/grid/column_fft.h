/* The CPU's transform for overlap_save.h. It transforms along y and z alone, and convolves along x with taps between
 * the forward transform and the inverse. So every step works on whole rows, and nothing moves within a vector. */
#pragma once

#include "kernels/grid/overlap_save.h"

extern const Fft column_fft;
