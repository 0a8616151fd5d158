/* What bundle_adjust's plan leaves for its run. */
#pragma once

#include "daemon/engine/job.h"
#include "daemon/methods/bundle/ground.h"

typedef struct {
    Problem problem;
    Cameras cameras;
    Ground ground;
    Dtype dtype; /* of the coordinates that come back */
    bool wants_residuals, wants_errors;
    size_t solving_bytes; /* held during the iterations, besides the linear solver's own */
    double planning_ms;
} Adjustment;

Status bundle_adjust_plan(Job *job, const BundleAdjustRequest *request);
