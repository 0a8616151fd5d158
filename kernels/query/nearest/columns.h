/* Moving rows into and out of the shape that a CPU's vectors want. Compilers do neither well unaided. */
#pragma once

#include "kernels/math/vec3.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

enum { WIDTH = 32, VECTOR = 8 }; /* four vectors hide each other's latency */

typedef struct {
    float x[WIDTH], y[WIDTH], z[WIDTH], w[WIDTH];
} __attribute__((aligned(32))) Columns;

static inline Vec3 column_point(const Columns *columns, int i)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): it does not see that vector stores fill the columns */
    return vec3(columns->x[i], columns->y[i], columns->z[i]);
}

/* Row i is the four words that lie offsets[i] bytes into the table. */
static inline void columns_gather(Columns *columns, const void *table, const size_t offsets[WIDTH])
{
    const char *bytes = table;
#ifdef __AVX2__
    UNROLL
    for (int i = 0; i < WIDTH; i += VECTOR) {
        __m256 rows[4];
        UNROLL
        for (int k = 0; k < 4; k++)
            rows[k] = _mm256_loadu2_m128((const float *)(bytes + offsets[i + k + 4]),
                                         (const float *)(bytes + offsets[i + k]));
        __m256 xy_low = _mm256_unpacklo_ps(rows[0], rows[1]), xy_high = _mm256_unpacklo_ps(rows[2], rows[3]);
        __m256 zw_low = _mm256_unpackhi_ps(rows[0], rows[1]), zw_high = _mm256_unpackhi_ps(rows[2], rows[3]);
        _mm256_store_ps(columns->x + i, _mm256_shuffle_ps(xy_low, xy_high, 0x44));
        _mm256_store_ps(columns->y + i, _mm256_shuffle_ps(xy_low, xy_high, 0xee));
        _mm256_store_ps(columns->z + i, _mm256_shuffle_ps(zw_low, zw_high, 0x44));
        _mm256_store_ps(columns->w + i, _mm256_shuffle_ps(zw_low, zw_high, 0xee));
    }
#else
    float *const each[4] = {columns->x, columns->y, columns->z, columns->w};
    for (int i = 0; i < WIDTH; i++)
        for (int k = 0; k < 4; k++)
            memcpy(&each[k][i], bytes + offsets[i] + k * sizeof(float), sizeof(float));
#endif
}

/* Appends the values whose flag is negative, and gives the list's new length. It may write a vector past that. */
static inline int append_flagged(uint32_t *list, int length, const uint32_t values[WIDTH], const int32_t flags[WIDTH])
{
#ifdef __AVX2__
    UNROLL
    for (int i = 0; i < WIDTH; i += VECTOR) {
        unsigned flagged = (unsigned)_mm256_movemask_ps(_mm256_loadu_ps((const float *)flags + i));
        uint64_t places = _pext_u64(0x0706050403020100u, _pdep_u64(flagged, 0x0101010101010101u) * 0xff);
        __m256i packed = _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const __m256i *)(values + i)),
                                                     _mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)places)));
        _mm256_storeu_si256((__m256i *)(list + length), packed);
        length += count_ones_u32(flagged);
    }
#else
    for (int i = 0; i < WIDTH; i++) {
        list[length] = values[i];
        length += flags[i] < 0;
    }
#endif
    return length;
}
