/* The direct solver of the reduced camera system (direct_kernels.c). */
#pragma once

#include "kernels/bundle/problem.h"
#include "kernels/bundle/schur.h"

enum { DIRECT_MOST_CAMERAS = 1 << 15 };

#ifndef __CUDACC__ /* The rest runs on the host. */

typedef struct Direct Direct;

/* What it needs besides its matrix, for so many pairs of observations; and the most that the matrix can need. */
size_t direct_pair_bytes(const DeviceBundle *bundle, int64_t pair_count);
size_t direct_dense_bytes(const DeviceBundle *bundle, const uint32_t *free_columns);

typedef enum { DIRECT_IF_FASTER, DIRECT_REQUIRED, DIRECT_TO_INVERT } DirectUse;

/* With DIRECT_IF_FASTER, it sets `*opened` to NULL and leaves nothing on the device if PCG looks faster, or if the
 * matrix does not fit into `bytes`. Otherwise the second is an error. `problem` is the bundle's. */
Status direct_open(Compute *compute, const DeviceBundle *bundle, const Problem *problem, size_t bytes, DirectUse use,
                   Direct **opened);

/* Fills the bundle's steps, after schur_reduce. */
Status direct_solve(Direct *direct, Deadline *deadline);

/* The same for other `gradients`, with the factor that it left. */
void direct_solve_again(Compute *compute, const Direct *direct);

/* After direct_solve: the inverse of the scaled S, for every two unknowns that a point or a camera joins. */
Status direct_invert(Direct *direct, Deadline *deadline, ReducedMatrix *inverse);

#endif
