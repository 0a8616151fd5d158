/* Sets of points: their distances, neighbours, poses and figures. */
#pragma once

#include "protocol/method.h"

#define CLOUD_METHODS(X) \
    X(project_points)    \
    X(neighbors)         \
    X(estimate_normals)  \
    X(align) X(m3c2) X(cloud_to_volume) X(rasterize) X(merge) X(select) X(thin) X(transform) X(statistics)

typedef enum { SIGN_NONE, SIGN_WINDING, SIGN_NORMAL } Sign;

enum {
    PROJECT_OUTPUT_DISTANCE,
    PROJECT_OUTPUT_CLOSEST,
    PROJECT_OUTPUT_INDEX,
    PROJECT_OUTPUT_WEIGHTS,
    PROJECT_OUTPUT_NORMAL,
    PROJECT_OUTPUT_PLANE_DISTANCE
};

typedef struct {
    const Object *target;
    SitesRequest sites;
    Array target_transform, offsets;
    int sign;
    double threshold, max_distance, min_distance, max_angle;
    bool skip_same_index;
} ProjectRequest;

typedef struct {
    const Object *target;
    SitesRequest sites;
    int64_t k;
    double max_distance;
} NeighborsRequest;

typedef struct {
    const Object *before, *after;
    SitesRequest sites;
    double normal_radius, radius, depth, registration_error;
} M3c2Request;

typedef struct {
    const Object *objects;
} MergeRequest;

typedef struct {
    Group group;
    int64_t neighbors;
    double sigma;
} Outliers;

typedef struct {
    const Object *object, *zones;
    Array box, range, classes;
    const char *field;
    const json_t *surfaces;
    Outliers outliers;
    bool invert;
} SelectRequest;

typedef struct {
    const Object *cloud;
    double spacing;
} ThinRequest;

typedef struct {
    const Object *cloud;
    int64_t neighbors;
    Array viewpoint;
} NormalsRequest;

enum { START_AUTO, START_GIVEN };

typedef struct {
    Group group;
    Array target, at;
} AlignPairs;

typedef struct {
    const Object *target, *at;
    int start;
    Array transform;
    AlignPairs pairs;
    double max_distance, min_overlap;
    int64_t max_iterations;
    bool for_inspection; /* no field: as a step of `inspect`, its errors name that method's fields */
} AlignRequest;

typedef struct {
    const Object *cloud;
    SitesRequest sites;
    double sigma, min_weight;
} CloudVolumeRequest;

enum { RASTERIZE_MAX, RASTERIZE_MIN, RASTERIZE_MEAN };

typedef struct {
    const Object *cloud;
    double spacing, fill;
    int reduce;
    Array classes, canopy_classes;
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
