/* What a `crs` ("EPSG:2100" or WKT) says about coordinates, by PROJ. Thread-safe; never uses the network. */
#pragma once

#include "common/status.h"

#include <stdbool.h>

typedef struct {
    bool geographic;               /* x is longitude and y latitude, whatever order the authority gives them */
    bool on_earth;                 /* false for a local system, which has no latitude */
    double metres_per_unit;        /* of x and y; 0 if geographic, where it depends on the place */
    double metres_per_height_unit; /* 0 unless the crs has a vertical part */
} CrsUnits;

typedef struct {
    double latitude, longitude; /* degrees, east of Greenwich */
    double north;               /* degrees clockwise from +y to true north */
    double metres_per_unit[2];  /* along x and y: the unit's length, or if geographic the ground's at this latitude */
} CrsPlace;

/* Both are `invalid_argument` for text that is no crs; crs_place also for a point that is nowhere on earth. */
Status crs_units(const char *crs, CrsUnits *units);
Status crs_place(const char *crs, double x, double y, CrsPlace *place);
