/* Inside and outside, and the surfaces between them. */
#pragma once

#include "protocol/method.h"

#define SOLID_METHODS(X) X(winding_number) X(self_intersections) X(isosurface) X(offset) X(thickness) X(inspect)

typedef struct {
    const Object *mesh;
    SitesRequest sites;
    double beta;
} WindingRequest;

typedef struct {
    const Object *mesh;
    double beta;
} SelfIntersectionsRequest;

enum { INSIDE_BELOW, INSIDE_ABOVE, INSIDE_AUTO };

typedef struct {
    const Object *grid;
    const char *field;
    double level;
    int inside;
} IsosurfaceRequest;

typedef struct {
    const Object *mesh;
    double distance, spacing;
} OffsetRequest;

typedef struct {
    const Object *mesh;
    SitesRequest sites;
} ThicknessRequest;

typedef struct {
    const Object *part, *scan;
    double tolerance;
    bool align;
    double max_distance, min_within;
} InspectRequest;
