/* Orders the cameras for the factorisation, by automatic nested dissection (George and Liu 1978): the middle level of a
 * breadth-first search parts the graph, and goes after both halves. The order of the input does not matter. */
#pragma once

#include "kernels/bundle/bit_matrix.h"

enum { DISSECTION_LEAST_PART = 8 };

typedef struct {
    int32_t *order;
    bool *starts_part; /* for each position: what follows is independent of the part just before */
    int depth;         /* levels in the search of the whole graph: how long a chain it is */
} Dissection;

/* Parts of at most `largest_leaf` nodes stay whole, in the order of the search, which gives them a narrow band. */
Status dissect(Arena *arena, const BitMatrix *graph, int largest_leaf, Dissection *dissection);
