/* One adjustment on the device: sort the observations, solve, and deliver what is asked for. A plain call is one of
 * these, and cleaning or checking a survey runs several as steps. */
#pragma once

#include "daemon/engine/job.h"
#include "kernels/bundle/covariance.h"
#include "kernels/bundle/solver.h"
#include "protocol/methods/bundle.h"

/* A flag for each observation that cleaning has dropped. */
#define DROPPED "dropped"

typedef enum {
    SCREEN_NONE,
    SCREEN_WORST, /* drops the worst failing observations of each point */
    SCREEN_ANEW,  /* triangulates each point that has a failing observation, and drops those that still fail */
} Screening;

/* Besides these, a result has `points`, and whichever of the other arrays were asked for. */
typedef struct {
    HostCameras cameras;
    DVec3 shift;
    SolverReport report;
    TrackCounts counts;
    uint32_t behind;       /* at the very start */
    int64_t used, dropped; /* observations of tie points */
    double noise;          /* in pixels; NaN without more equations than unknowns */
    PoseCovariance *covariances;
} Outcome;

typedef struct {
    const BundleAdjustRequest *request; /* for its observations and weights, and the settings that are not below */
    Problem problem;
    const Array *points, *dropped; /* the second may be NULL */
    const Affine *move;            /* of the points, or NULL */
    const Camera *gauge;           /* the cameras to go back onto, if the gauge is free */

    int64_t max_iterations;
    double tolerance, began_ms;
    bool starts_near;
    json_t *history;

    Screening screening;
    Dtype dtype; /* of the points and residuals */
    bool wants_residuals, wants_errors, wants_covariances, wants_point_covariance;
    Outcome *outcome; /* its arrays are in the job's arena */
} Adjustment;

Status adjustment_plan(Job *job, const Adjustment *adjustment);
Status adjustment_run(Job *job, const Adjustment *adjustment, Object *result);

/* Runs it as a step of `job`. The arrays of `(*step)->result` stay on the device if `keeps`. */
Status adjustment_step(Job *job, const Adjustment *adjustment, bool keeps, double share, Job **step);
