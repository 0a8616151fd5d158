/* Rays against meshes, and the clouds that come from surfaces. */
#pragma once

#include "protocol/method.h"

#define RAY_METHODS(X) X(cast_rays) X(distance_map) X(back_project) X(sample)

typedef struct {
    const Object *scene;
    SitesRequest sites;
    Array directions;
    double min_distance, max_distance;
} CastRaysRequest;

typedef struct {
    Group group;
    int64_t width, height;
    double fx, fy, cx, cy;
    Array pose;
} CameraRequest;

typedef struct {
    const Object *scene;
    Array direction, spacing, shape, corner, x_range, y_range;
    double min_distance, max_distance;
    CameraRequest camera;
} DistanceMapRequest;

typedef struct {
    const Object *grid;
    const char *field;
    CameraRequest camera;
    double scale;
} BackProjectRequest;

typedef struct {
    const Object *mesh;
    double spacing;
} SampleRequest;
