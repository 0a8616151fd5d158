/* Nested dissection (dissection.c), and the square bit matrix that holds its graph. */
#pragma once

#include "common/arena.h"
#include "kernels/math/scalar.h"

typedef struct {
    int size, words; /* to a row */
    uint64_t *bits;
} BitMatrix;

static inline Status bit_matrix_new(Arena *arena, int size, BitMatrix *matrix)
{
    *matrix = (BitMatrix){size, (int)divide_up(size, 64)};
    return ARENA_ZEROED(arena, (size_t)size * matrix->words, &matrix->bits);
}

static inline uint64_t *bit_row(const BitMatrix *matrix, int row)
{
    return matrix->bits + (size_t)row * matrix->words;
}

static inline void bit_set(uint64_t *row, int position)
{
    row[position / 64] |= (uint64_t)1 << position % 64;
}

/* The first set bit of a row from `position` on, or the matrix's size. */
static inline int bit_next(const BitMatrix *matrix, const uint64_t *row, int position)
{
    for (; position < matrix->size; position = (position / 64 + 1) * 64)
        if (row[position / 64] >> position % 64)
            return position + __builtin_ctzll(row[position / 64] >> position % 64);
    return matrix->size;
}

static inline int64_t bit_count(const uint64_t *words, size_t word_count)
{
    int64_t count = 0;
    for (size_t i = 0; i < word_count; i++)
        count += words[i] ? __builtin_popcountll(words[i]) : 0;
    return count;
}

enum { DISSECTION_LEAST_PART = 8 };

typedef struct {
    int32_t *order;
    bool *starts_part; /* for each position: what follows is independent of the part just before */
    int depth;         /* levels in the search of the whole graph: how long a chain it is */
} Dissection;

/* Parts of at most `largest_leaf` vertices stay whole. */
Status dissect(Arena *arena, const BitMatrix *graph, int largest_leaf, Dissection *dissection);
