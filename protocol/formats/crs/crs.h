/* What a `crs` ("EPSG:2100" or WKT) says about coordinates, by PROJ. Thread-safe; never uses the network. x is always
 * the longitude or the easting, whatever order the authority gives the axes. */
#pragma once

#include "common/arena.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    bool geographic;               /* x is longitude and y latitude */
    bool on_earth;                 /* false for a local system, which has no latitude */
    bool geocentric;               /* x, y and z count from the Earth's centre */
    double metres_per_unit;        /* of x and y; 0 if geographic, where it depends on the place */
    double metres_per_height_unit; /* 0 unless the crs has a vertical part */
} CrsUnits;

typedef struct {
    double latitude, longitude; /* degrees, east of Greenwich */
    double north;               /* degrees on the ground, clockwise from +y to true north */

    /* From a small step in x and y to metres on the ground. The second row is along +y and the first to the right of
     * it, so [0][1] is 0, and [0][0] is negative where the map is a mirror image. */
    double ground[2][2];
} CrsPlace;

/* Both are `invalid_argument` for text that is no crs; crs_place also for a point that is nowhere on earth. */
Status crs_units(const char *crs, CrsUnits *units);
Status crs_place(const char *crs, double x, double y, CrsPlace *place);

/* Whether x and y mean the same in both. */
Status crs_same_map(const char *one, const char *other, bool *same);

/* Refuses two systems that both say what their heights count from, and differ in it. */
Status crs_require_same_vertical_datum(const char *one, const char *other);

/* The EPSG code of the WGS 84 UTM zone of a place, or of the polar system beyond the zones. */
int crs_utm_zone(double longitude, double latitude);

/* A conformal map in metres on the datum of `crs`, true to scale at its origin, where +y is north. Its scale is right
 * to 0.2% within 500 km. The text is in `arena`. */
Status crs_local_map(Arena *arena, const char *crs, double longitude, double latitude, const char **local);

/* One operation from a map to another, for all points: the best that PROJ knows at (x, y) without grid files. */
typedef struct {
    const char *name;
    double accuracy; /* metres; NaN where it is not known */
    struct PJconsts *operation;
} Reprojection;

/* It lasts as long as `arena`. */
Status reprojection_open(Arena *arena, const char *from, const char *to, double x, double y, Reprojection **opened);

/* Changes x and y of `count` rows of `columns` numbers. NaN stays NaN; a point that has no place is refused. */
Status reproject(const Reprojection *reprojection, bool backwards, double *positions, int64_t count, int columns);
