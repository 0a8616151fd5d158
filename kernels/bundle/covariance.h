/* The covariances of the points and the poses (covariance_kernels.c). */
#pragma once

#include "kernels/bundle/gauge.h"

/* Of a camera's first six columns. */
typedef struct {
    double at[COLUMN_LENS][COLUMN_LENS];
} PoseCovariance;

typedef struct {
    const Problem *problem;
    const HostCameras *cameras;
    bool gauge_is_free;
    double noise;       /* in pixels */
    size_t spare_bytes; /* beyond covariance_bytes, for the matrix and its inverse */
} CovarianceOptions;

size_t covariance_bytes(const DeviceBundle *bundle, const Problem *problem);

/* `points` is [tie points, 3, 3] on the device, in the caller's order, or NULL. `poses` is on the host. What has no
 * observations, and a point that has only one, gets NaN. */
Status covariance_run(Compute *compute, const DeviceBundle *given, const CovarianceOptions *options, double *points,
                      PoseCovariance *poses);
