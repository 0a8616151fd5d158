/* The floats of neighbouring threads: one on a GPU, and a vector of them on the CPU, which so runs LANES threads at
 * once. They are added, subtracted and multiplied with the usual signs. */
#pragma once

#include "kernels/grid/volume.h"

#ifdef __CUDACC__
enum { LANES = 1 };
typedef float Lanes;
#define LANE(lanes, lane) (lanes)
#else
#ifdef __AVX2__
#include <immintrin.h>
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif
typedef float Lanes __attribute__((vector_size(LANES * sizeof(float))));
typedef Lanes LooseLanes __attribute__((aligned(sizeof(float))));
#define LANE(lanes, lane) (lanes)[lane]
#endif

/* In a kernel whose groups have one thread for every LANES: `thread` is the first of them. */
#define FOR_EACH_VECTOR(thread) \
    FOR_EACH_THREAD (vector_)   \
        for (int thread = vector_ * LANES, first_ = 1; first_; first_ = 0)

SPECIALIZED Lanes lanes_of(float value)
{
#ifdef __CUDACC__
    return value;
#else
    return value - (Lanes){0}; /* which keeps the sign of a zero, so that it compiles to one broadcast */
#endif
}

SPECIALIZED Lanes lanes_fma(Lanes a, Lanes b, Lanes c)
{
#if defined __CUDACC__
    return fmaf(a, b, c);
#elif defined __AVX2__
    return _mm256_fmadd_ps(a, b, c);
#else
    return a * b + c;
#endif
}
