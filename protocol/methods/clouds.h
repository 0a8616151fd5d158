/* Sets of points: their distances, neighbours, poses and figures. */
#pragma once

#include "protocol/method.h"

#define CLOUD_METHODS(X) \
    X(project_points) X(estimate_normals) X(align) X(cloud_to_volume) X(rasterize) X(transform) X(statistics)

typedef enum { SIGN_NONE, SIGN_WINDING, SIGN_NORMAL } Sign;

enum {
    PROJECT_OUTPUT_DISTANCE,
    PROJECT_OUTPUT_CLOSEST,
    PROJECT_OUTPUT_INDEX,
    PROJECT_OUTPUT_WEIGHTS,
    PROJECT_OUTPUT_NORMAL
};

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

enum { RASTERIZE_MAX, RASTERIZE_MIN, RASTERIZE_MEAN };

typedef struct {
    const Object *cloud;
    double spacing;
    int reduce;
    Array classes;
} RasterizeRequest;

typedef struct {
    const Object *object;
    Array transform;
} TransformRequest;

typedef struct {
    const Object *object;
    const char *field;
    Array percentiles, bins, tolerance;
} StatisticsRequest;
