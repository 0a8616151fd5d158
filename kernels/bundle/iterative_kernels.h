/* The vector work of conjugate gradients. Its scalars stay on the device. */
#pragma once

#include "kernels/bundle/scene.h"

enum { CG_THREADS = 256 };

typedef struct {
    uint32_t done, iterations;
    double fit, turn; /* rᵀz, and how much of the old direction the next one keeps */
    double fall;      /* of the quadratic, so far */
} CgState;

typedef struct {
    Scene scene;
    double *inverses; /* of each node's block */
    NodeVector *residuals, *directions;
    NodeVector *images;        /* the matrix times the direction, then the preconditioned residual */
    double *curvatures, *fits; /* a part of pᵀq and of rᵀz from each group */
    CgState *state;
    bool starting;
} Cg;

KERNEL_DECLARE(bundle_cg_invert, Cg); /* each node */
KERNEL_DECLARE(bundle_cg_curve, Cg);  /* each of cg_group_count() */
KERNEL_DECLARE(bundle_cg_advance, Cg);
KERNEL_DECLARE(bundle_cg_judge, Cg); /* one group */
KERNEL_DECLARE(bundle_cg_turn, Cg);  /* each column of each node */

PORTABLE int64_t cg_group_count(const Scene *scene)
{
    return divide_up(scene->node_count, CG_THREADS / scene->columns);
}
