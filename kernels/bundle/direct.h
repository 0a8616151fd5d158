/* The direct solver of the reduced camera system (direct_kernels.c). */
#pragma once

#include "kernels/bundle/bundle.h"

enum { DIRECT_MOST_CAMERAS = 1 << 15 };

#ifndef __CUDACC__ /* The rest runs on the host. */

typedef struct Direct Direct;

/* What it needs besides its matrix, for so many pairs of observations; and the most that the matrix can need. */
size_t direct_pair_bytes(const DeviceBundle *bundle, int64_t pair_count);
size_t direct_dense_bytes(const DeviceBundle *bundle, const uint32_t *free_columns);

/* If PCG looks faster, or the matrix does not fit into `bytes`, it sets `*opened` to NULL and leaves nothing on the
 * device. If `required`, it ignores the first and fails on the second. `free_columns` is on the host. */
Status direct_open(Compute *compute, const DeviceBundle *bundle, const uint32_t *free_columns, size_t bytes,
                   bool required, Direct **opened);

/* Fills the bundle's steps, after schur_reduce. */
Status direct_solve(Direct *direct, Deadline *deadline);

#endif
