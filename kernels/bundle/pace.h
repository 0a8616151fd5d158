/* Lets the long loops within one step be canceled, and notice the time limit. */
#pragma once

#include "common/clock.h"
#include "kernels/backend/compute.h"

typedef struct {
    Compute *compute;
    double fraction, deadline_ms;
    bool late; /* the step under way is abandoned */
} Pace;

static inline Status pace_check(Pace *pace)
{
    pace->late = clock_ms() >= pace->deadline_ms;
    return compute_progress(pace->compute, pace->fraction);
}
