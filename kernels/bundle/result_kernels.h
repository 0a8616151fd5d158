/* From the solver's order back to the caller's. */
#pragma once

#include "kernels/bundle/observations.h"
#include "kernels/bundle/scene.h"
#include "kernels/math/affine.h"

typedef struct {
    DVec3 at;
    int64_t name; /* -1 if the point has no observations */
} PointSample;

typedef struct {
    Scene scene;
    int64_t count;
    PointSample *samples;
} SamplePointsArgs;

KERNEL_DECLARE(bundle_sample_points, SamplePointsArgs); /* each sample */

typedef struct {
    Scene scene;
    Affine move;
} MovePointsArgs;

KERNEL_DECLARE(bundle_move_seen_points, MovePointsArgs); /* each point */

typedef struct {
    Scene scene;
    bool is_double;
    void *points; /* [P, 3] */
    DVec3 *control_points;
    double *errors; /* may be NULL */
} ExportArgs;

KERNEL_DECLARE(bundle_export_points, ExportArgs); /* each point */

typedef struct {
    Observations observations;
    const uint8_t *left_out;
    const View *views;
    Positions points;
    void *residuals; /* [O, 2], of the points' type */
} ResidualArgs;

KERNEL_DECLARE(bundle_residuals, ResidualArgs); /* each observation */
