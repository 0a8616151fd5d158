/* Closest points, and what is built on neighbours. */
#pragma once

#include "protocol/method.h"

#define NEAREST_METHODS(X) X(project_points)

typedef enum { SIGN_NONE, SIGN_WINDING, SIGN_NORMAL } Sign;

typedef struct {
    const Object *target;
    SitesRequest sites;
    Array target_transform, offsets;
    int sign;
    double threshold, max_distance, min_distance;
    bool skip_same_index;
} ProjectRequest;
