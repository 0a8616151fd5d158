/* Levenberg-Marquardt on the Schur complement (Triggs et al. 2000). The host sees three numbers for each step, and
 * chooses the damping. */
#pragma once

#include "kernels/bundle/direct.h"

typedef enum { SOLVER_AUTO, SOLVER_DIRECT, SOLVER_ITERATIVE } SolverKind;
typedef enum { STOP_CONVERGED, STOP_MAX_ITERATIONS, STOP_TIME_LIMIT } StopReason;

typedef struct {
    SolverKind kind;
    const uint32_t *free_columns; /* of each node, on the host */
    size_t spare_bytes;           /* beyond solver_bytes: for the direct solver, or else the iterative one */
    int64_t max_iterations;
    double tolerance, deadline_ms;
    void (*on_iteration)(void *context, double cost);
    void *context;
} SolverOptions;

typedef struct {
    Totals initial, final;
    int64_t iterations;
    StopReason reason;
} SolverReport;

/* What both solvers need, besides the tracks. */
size_t solver_bytes(const Scene *scene);

/* What the iterative solver can use besides iterative_bytes. */
size_t solver_pixel_copy_bytes(int64_t observation_count);

/* Moves the scene's views and points, and frees what it allocates. */
Status solver_run(Compute *compute, const Scene *scene, const SolverOptions *options, SolverReport *report);
