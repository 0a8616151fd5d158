#include "daemon/methods/sky/sun_position.h"

#define UNIX_DAY_OF_J2000 10957.5
#define DYNAMICAL_LEAD_DAYS (69.0 / SECONDS_PER_DAY)
#define SOLAR_PARALLAX 4.26e-5

static double sin_degrees(double angle)
{
    return sin(angle * RADIANS_PER_DEGREE);
}

static double cos_degrees(double angle)
{
    return cos(angle * RADIANS_PER_DEGREE);
}

/* At the start of a Unix day, in radians. The hour angle is Greenwich's, and so close to π. */
static void locate_sun(double day, double *declination, double *hour_angle)
{
    double days = day - UNIX_DAY_OF_J2000, centuries = (days + DYNAMICAL_LEAD_DAYS) / 36525;
    double mean_longitude = 280.46646 + centuries * (36000.76983 + centuries * 0.0003032);
    double anomaly = 357.52911 + centuries * (35999.05029 - centuries * 0.0001537);
    double centre = (1.914602 - centuries * (0.004817 + centuries * 0.000014)) * sin_degrees(anomaly) +
                    (0.019993 - centuries * 0.000101) * sin_degrees(2 * anomaly) + 0.000289 * sin_degrees(3 * anomaly);
    double moon_node = 125.04 - 1934.136 * centuries, nutation = -0.00478 * sin_degrees(moon_node);
    double longitude = mean_longitude + centre - 0.00569 + nutation;
    double obliquity = 23.4392911 - 0.0130042 * centuries + 0.00256 * cos_degrees(moon_node);
    double sidereal =
        280.46061837 + 360.98564736629 * days + 0.000387933 * centuries * centuries + nutation * cos_degrees(obliquity);
    double right_ascension = atan2(cos_degrees(obliquity) * sin_degrees(longitude), cos_degrees(longitude));
    *declination = asin(sin_degrees(obliquity) * sin_degrees(longitude));
    *hour_angle = PI + remainder(sidereal * RADIANS_PER_DEGREE - right_ascension - PI, 2 * PI);
}

SunTracker sun_tracker(Place place)
{
    DVec3 outward = dvec3(cos_degrees(place.longitude), sin_degrees(place.longitude), 0);
    DVec3 east = dvec3(-outward.y, outward.x, 0), up = dvec3_scale(outward, cos_degrees(place.latitude));
    up.z = sin_degrees(place.latitude);
    DVec3 y =
        dvec3_add_scaled(dvec3_scale(dvec3_cross(up, east), cos_degrees(place.north)), east, -sin_degrees(place.north));
    return (SunTracker){.axes = {dvec3_cross(y, up), y, up}, .day = NAN};
}

DVec3 sun_direction(SunTracker *tracker, double time)
{
    double day = floor(time / SECONDS_PER_DAY), share = time / SECONDS_PER_DAY - day;
    if (day != tracker->day) {
        tracker->day = day;
        for (int end = 0; end < 2; end++)
            locate_sun(day + end, &tracker->declination[end], &tracker->hour_angle[end]);
    }
    double declination = tracker->declination[0] + share * (tracker->declination[1] - tracker->declination[0]);
    double hour_angle = tracker->hour_angle[0] + share * (2 * PI + tracker->hour_angle[1] - tracker->hour_angle[0]);
    DVec3 sun = dvec3(cos(declination) * cos(hour_angle), -cos(declination) * sin(hour_angle), sin(declination));
    return dvec3_unit(dvec3(dvec3_dot(sun, tracker->axes[0]), dvec3_dot(sun, tracker->axes[1]),
                            dvec3_dot(sun, tracker->axes[2]) - SOLAR_PARALLAX));
}
