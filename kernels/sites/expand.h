/* Making items of which each source has some number. */
#pragma once

#include "kernels/math/scalar.h"

enum { SPAN_MOST_ARRAYS = 4 };

/* The items that one launch makes. The arrays begin at the first of them. */
typedef struct {
    int64_t first;
    void *arrays[SPAN_MOST_ARRAYS];
} ItemSpan;

/* The source of an item, given how many items come before each source's. */
DEVICE int64_t source_of(const uint32_t *starts, int64_t source_count, int64_t item)
{
    int64_t low = 0, high = source_count;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        if (starts[middle] <= item)
            low = middle;
        else
            high = middle;
    }
    return low;
}
