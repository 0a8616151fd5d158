/* Levenberg-Marquardt (solver_kernels.c). */
#pragma once

#include "kernels/bundle/problem.h"

typedef enum { SOLVER_AUTO, SOLVER_DIRECT, SOLVER_ITERATIVE } SolverKind;
typedef enum { STOP_CONVERGED, STOP_MAX_ITERATIONS, STOP_TIME_LIMIT } StopReason;

typedef struct {
    SolverKind kind;
    const Problem *problem;
    bool has_misplaced_points; /* some are behind a camera, or out of reach */
    bool starts_near;          /* from an earlier solution, so it needs little damping */
    size_t spare_bytes;        /* beyond solver_bytes: for the direct solver, or else the iterative one */
    int64_t max_iterations;
    double tolerance, deadline_ms;
    void (*on_iteration)(void *context, double cost);
    void *context;
} SolverOptions;

typedef struct {
    Totals initial, final;
    double noise_squares; /* Σ weight |r|² at the end, or what stands for it under a robust loss */
    int64_t iterations;
    StopReason reason;
} SolverReport;

/* What both linear solvers need, besides the tracks. */
size_t solver_bytes(const DeviceBundle *bundle, const Problem *problem);
Status solver_allocate(Compute *compute, DeviceBundle *bundle);

/* Moves the bundle's cameras and points, and frees what it allocates. */
Status solver_run(Compute *compute, const DeviceBundle *bundle, const SolverOptions *options, SolverReport *report);
