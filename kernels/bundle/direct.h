/* The direct solver: writes out the Schur complement, and factors it. */
#pragma once

#include "kernels/bundle/cholesky.h"
#include "kernels/bundle/direct_kernels.h"

typedef struct {
    DirectArgs args;
    Cholesky cholesky;
} Direct;

typedef struct {
    const uint32_t *free_columns; /* of each node, on the host */
    size_t bytes;                 /* that it may use */
    bool insisted;                /* use it even where the iterative solver looks faster, and fail if it cannot fit */
} DirectTerms;

/* What it needs besides its matrix, for so many pairs of observations; and the most that the matrix can need. */
size_t direct_pair_bytes(const Scene *scene, int64_t pair_count);
size_t direct_dense_bytes(const Scene *scene, const uint32_t *free_columns);

/* Studies how the cameras are connected. Unless it sets `*chosen`, it leaves nothing allocated. */
Status direct_open(Compute *compute, const Scene *scene, DirectTerms terms, Direct *direct, bool *chosen);

/* Fills the scene's steps, from its sums and gradients. */
Status direct_solve(Direct *direct, Pace *pace);
