#pragma once

#include "kernels/bundle/tiles.h"

/* Columns of tiles that touch no common row, and so can be worked on at once. */
typedef struct {
    Tiles tiles;
    double *inverses; /* L⁻ᵀ of each diagonal tile */
    double *vector;   /* the right-hand side, which becomes the solution */
    const int32_t *columns;
    int tasks; /* groups for each column; a shorter column leaves some idle */
} CholeskyStep;

KERNEL_DECLARE(cholesky_panel, CholeskyStep);  /* a task for each tile of the column */
KERNEL_DECLARE(cholesky_update, CholeskyStep); /* a task for each two tiles below the diagonal */
KERNEL_DECLARE(cholesky_back, CholeskyStep);   /* one task */
