/* Sparse Cholesky factorisation by tiles, right-looking. Columns that touch no common row run in one launch, so a good
 * ordering (dissection.h) makes it parallel, and no sum depends on timing. */
#pragma once

#include "kernels/bundle/bit_matrix.h"
#include "kernels/bundle/cholesky_kernels.h"
#include "kernels/bundle/pace.h"

typedef struct {
    int first, count; /* of its columns, in the schedule */
    int tallest;      /* the most tiles in one of them */
} CholeskyRound;

typedef struct {
    int column_count, round_count;
    int64_t tile_count, product_count;
    int32_t *starts, *rows, *schedule; /* on the host */
    CholeskyRound *rounds;
    CholeskyStep device;
    Graph *graph;
} Cholesky;

/* Row k of `pattern` has a bit for each tile of column k, from its diagonal down. This adds the fill, and sets the
 * counts but for `round_count`. */
void cholesky_count(BitMatrix *pattern, Cholesky *cholesky);
size_t cholesky_bytes(int64_t column_count, int64_t tile_count);

/* Schedules and allocates. The caller then fills `device.tiles.values` and `device.vector` before each solve. */
Status cholesky_open(Compute *compute, const BitMatrix *pattern, Cholesky *cholesky);

/* A matrix that is not positive definite gives NaN. */
Status cholesky_solve(Cholesky *cholesky, Pace *pace);
