/* Filters and rearrangements of grids. */
#pragma once

#include "protocol/method.h"

/* The field that a method works on. */
typedef struct {
    const Object *grid;
    const char *field;
} GridInput;

typedef struct {
    GridInput input;
} GridRequest;

typedef struct {
    GridInput input;
    Array kernel, sigma;
    int border; /* a Border */
    double border_value;
} ConvolveRequest;

typedef struct {
    GridInput input;
    SitesRequest sites;
    int64_t order;
    int border;
    double border_value;
} ResampleRequest;

enum { REORIENT_TRANSPOSE, REORIENT_FLIP_HORIZONTAL, REORIENT_FLIP_VERTICAL, REORIENT_ROTATE };

typedef struct {
    GridInput input;
    int operation;
} ReorientRequest;

typedef struct {
    GridInput input;
    Array start, stop;
} CropRequest;

typedef struct {
    GridInput input;
    const Object *patch;
    Array start;
} PasteRequest;

typedef struct {
    GridInput input;
    double value, min, max;
    Array slice_values;
    int64_t seed;
    int dtype; /* counted from DTYPE_BOOL */
} FillRequest;

#define GRID_METHODS(X) X(convolve) X(gradient) X(curvature) X(resample) X(reorient) X(crop) X(paste) X(fill) X(negate)
