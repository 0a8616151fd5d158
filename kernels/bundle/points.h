/* Passes over the points with the cameras held (points_kernels.c): triangulating again, and screening for outliers. */
#pragma once

#include "kernels/bundle/bundle.h"

typedef struct {
    DeviceBundle bundle;
    double doubtful_cost; /* for each observation */
    bool only_spoiled;    /* a point is doubtful only if the trial has also raised its cost by that much */
} RetriangulateArgs;

/* Each POINT_GROUP points. A point whose trial position is behind a camera, out of reach or of a doubtful cost is
 * triangulated from the trial cameras, and goes there if that is better. It renews the points' parts of `totals`, but
 * for what was predicted. Without `totals` there is no solver, and it moves the points themselves. */
KERNEL_DECLARE(bundle_retriangulate, RetriangulateArgs);

typedef struct {
    DeviceBundle bundle;
    double max_error, most_cosine; /* of the widest angle between a point's rays */
    bool retriangulates;           /* a point with a failing observation; otherwise only its worst ones go */
    double *limits;                /* by id: the greatest error that stays, or -1 if the point goes */

    Observations observations; /* as the caller gave them */
    Positions points;
    const double *weights;
    const uint8_t *dropped_before; /* these two may be NULL */
    uint8_t *dropped;
    uint32_t *dropped_count;
} ScreenArgs;

KERNEL_DECLARE(bundle_screen_points, ScreenArgs);       /* each point: its limit */
KERNEL_DECLARE(bundle_screen_observations, ScreenArgs); /* each observation, once the points are exported */
