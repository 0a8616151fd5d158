/* Closest points, and what is built on neighbours. */
#pragma once

#include "protocol/method.h"

#define NEAREST_METHODS(X) X(project_points) X(estimate_normals) X(align) X(cloud_to_volume)

typedef enum { SIGN_NONE, SIGN_WINDING, SIGN_NORMAL } Sign;

typedef struct {
    const Object *target;
    SitesRequest sites;
    Array target_transform, offsets;
    int sign;
    double threshold, max_distance, min_distance;
    bool skip_same_index;
} ProjectRequest;

typedef struct {
    const Object *cloud;
    int64_t neighbors;
    Array viewpoint;
} NormalsRequest;

typedef struct {
    const Object *target, *at;
    Array transform;
    double max_distance;
    int64_t max_iterations;
} AlignRequest;

typedef struct {
    const Object *cloud;
    SitesRequest sites;
    double sigma, min_weight;
} CloudVolumeRequest;
