/* Conjugate gradients on the implicit Schur complement, preconditioned by its diagonal blocks (Agarwal et al. 2010). */
#pragma once

#include "kernels/bundle/iterative_kernels.h"
#include "kernels/bundle/pace.h"

typedef struct {
    Cg cg;
    Graph *batch;
} Iterative;

size_t iterative_bytes(const Scene *scene);
Status iterative_open(Compute *compute, const Scene *scene, Iterative *iterative);

/* Fills the scene's steps, from its sums and gradients. */
Status iterative_solve(Iterative *iterative, Pace *pace);
