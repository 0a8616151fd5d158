/* Inside and outside, surfaces, and plain operations on geometry. */
#pragma once

#include "protocol/method.h"

#define SOLID_METHODS(X) X(winding_number) X(self_intersections) X(isosurface) X(rasterize) X(transform) X(statistics)

typedef struct {
    const Object *mesh;
    SitesRequest sites;
    double beta;
} WindingRequest;

typedef struct {
    const Object *mesh;
    double beta;
} SelfIntersectionsRequest;

enum { INSIDE_BELOW, INSIDE_ABOVE };

typedef struct {
    const Object *grid;
    const char *field;
    double level;
    int inside;
} IsosurfaceRequest;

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
