/* Vectors of floats, and rows of a plain float volume, for the CPU's own kernels. */
#pragma once

#include "kernels/grid/volume.h"

#ifdef __AVX2__
#include <immintrin.h>
enum { VECTOR = 8 };
#define vector_fma _mm256_fmadd_ps
#else
enum { VECTOR = 4 };
#define vector_fma(a, b, c) ((a) * (b) + (c))
#endif
typedef float FloatVector __attribute__((vector_size(VECTOR * sizeof(float))));
typedef FloatVector UnalignedVector __attribute__((aligned(sizeof(float))));

/* Subtracting 0, unlike adding it, keeps the sign of a zero, and so compiles to a plain broadcast. */
SPECIALIZED FloatVector vector_of(float value)
{
    return value - (FloatVector){0};
}

/* Copies `width` cells from any x, y and z, border and all. The volume's rows must be held whole. */
DEVICE void read_row(const Volume *input, int32_t x, int32_t y, int32_t z, int width, float *to)
{
    const int from = min_i(max_i(-x, 0), width), end = max_i(min_i(input->size[0] - x, width), from);
    const int64_t start = volume_index(input, 0, y, z);
    const float *row = (const float *)input->data + max_i64(start, 0);
    const int inside = start < 0 ? 0 : end - from;
    if (inside)
        memcpy(to + from, row + (x + from), (size_t)inside * sizeof *to);
    for (int n = 0; n < width - inside; n++) {
        const int i = n < from ? n : n + inside;
        const int32_t cell = start < 0 ? -1 : border_cell(input->border, input->size[0], x + i);
        to[i] = cell < 0 ? input->border_value : row[cell];
    }
}
