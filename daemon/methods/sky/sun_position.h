/* Where the sun is, to about 0.01° (Meeus 1998, "Astronomical Algorithms", chapters 12 and 25), without refraction. */
#pragma once

#include "kernels/math/vec3.h"

enum { SECONDS_PER_HOUR = 3600, SECONDS_PER_DAY = 86400 };

typedef struct {
    double latitude, longitude; /* degrees */
    double north;               /* degrees clockwise from +y to true north */
} Place;

/* Follows the sun over one place. Times that are close together share most of the work. */
typedef struct {
    DVec3 axes[3]; /* the scene's x, y and z, in a frame that turns with the earth */
    double day;    /* whose two ends are known: */
    double declination[2], hour_angle[2];
} SunTracker;

SunTracker sun_tracker(Place place);

/* Of unit length, along the scene's axes, at a Unix time. */
DVec3 sun_direction(SunTracker *tracker, double time);
