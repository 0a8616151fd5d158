/* Bundle adjustment. */
#pragma once

#include "protocol/method.h"

#define BUNDLE_METHODS(X) X(bundle_adjust)

enum {
    REFINE_POSES = 1 << 0,
    REFINE_POINTS = 1 << 1,
    REFINE_FOCAL = 1 << 2,
    REFINE_DISTORTION = 1 << 3,
    REFINE_PRINCIPAL_POINT = 1 << 4,
    REFINE_RIG = 1 << 5,
};

enum { BUNDLE_LOSS_NONE, BUNDLE_LOSS_HUBER, BUNDLE_LOSS_CAUCHY };
enum { BUNDLE_SOLVER_AUTO, BUNDLE_SOLVER_DIRECT, BUNDLE_SOLVER_ITERATIVE };
enum {
    BUNDLE_OUTPUT_BUNDLE,
    BUNDLE_OUTPUT_RESIDUALS,
    BUNDLE_OUTPUT_POINT_COVARIANCE,
    BUNDLE_OUTPUT_POSE_COVARIANCE,
    BUNDLE_OUTPUT_CENTRE_COVARIANCE
};
enum { LOOKING_DOWN, LOOKING_LEVEL, LOOKING_UP };

typedef struct {
    Group group;
    Array control, pixel; /* i64 [M], f64 [M, 2] */
    Labels image;
} ControlMarks;

typedef struct {
    Group group;
    const File *file;
    Array position, sigma; /* f64 [G, 3], f64 */
    Labels check;
    ControlMarks marks;
    const char *crs;
    int looking;
} Control;

typedef struct {
    Group group;
    const File *file;
    Labels image;
    Array position, sigma, lever_arm;
    const char *crs;
    int looking;
} CameraPriors;

typedef struct {
    const Object *bundle;
    uint32_t refine;
    Labels fixed_cameras;
    Array fixed_points, fixed_lenses; /* i64 */
    int loss, solver;                 /* in the order of LossKind and of SolverKind */
    Array weights;                    /* f64 [O] */
    double loss_scale, tolerance, time_limit, max_error, min_angle;
    int64_t max_iterations;
    Control control;
    CameraPriors camera_priors;
} BundleAdjustRequest;
