#include "protocol/formats/crs/crs.h"

#include "protocol/formats/crs/proj_session.h"

#include <math.h>

#define DEGREES_PER_RADIAN (180 / M_PI)

static double height_unit(ProjSession *session, PJ *crs)
{
    crs = session_unbound(session, crs);
    if (proj_get_type(crs) != PJ_TYPE_COMPOUND_CRS)
        return session_axis_unit(session, crs, 2);
    PJ *vertical = session_own(session, proj_crs_get_sub_crs(session->context, crs, 1));
    return session_axis_unit(session, session_unbound(session, vertical), 0);
}

static Status find_units(ProjSession *session, const char *text, CrsUnits *units)
{
    PJ *crs;
    TRY(session_parse_crs(session, text, &crs));
    PJ *horizontal = session_horizontal(session, crs);
    double unit = session_axis_unit(session, horizontal, 0);
    if (!(unit > 0))
        return INVALID("the crs \"%.60s\" has no unit", text);
    bool geographic = is_geographic(horizontal);
    *units = (CrsUnits){.geographic = geographic,
                        .on_earth = geographic || proj_get_type(horizontal) == PJ_TYPE_PROJECTED_CRS,
                        .metres_per_unit = geographic ? 0 : unit,
                        .metres_per_height_unit = height_unit(session, crs)};
    return STATUS_OK;
}

Status crs_units(const char *crs, CrsUnits *units)
{
    ProjSession session;
    Status status = session_open(&session);
    if (status == STATUS_OK)
        status = find_units(&session, crs, units);
    session_close(&session);
    return status;
}

/* The ellipsoid's radii of curvature give the ground's length per unit of longitude and latitude. */
static void measure_ground(ProjSession *session, const PJ *crs, double radians_per_unit, CrsPlace *place)
{
    double major = 0, minor = 0, latitude = place->latitude / DEGREES_PER_RADIAN;
    PJ *ellipsoid = session_own(session, proj_get_ellipsoid(session->context, crs));
    proj_ellipsoid_get_parameters(session->context, ellipsoid, &major, &minor, NULL, NULL);
    double squared_eccentricity = 1 - minor * minor / (major * major);
    double w = sqrt(1 - squared_eccentricity * sin(latitude) * sin(latitude));
    place->metres_per_unit[0] = radians_per_unit * major * cos(latitude) / w;
    place->metres_per_unit[1] = radians_per_unit * major * (1 - squared_eccentricity) / (w * w * w);
}

/* Turns a map position into longitude and latitude, and finds north by a step along the meridian. */
static void unproject(ProjSession *session, const PJ *crs, const PJ *geographic, PJ_XY *position, CrsPlace *place)
{
    PJ *operation = session_own(session, proj_create_crs_to_crs_from_pj(session->context, crs, geographic, NULL, NULL));
    operation = session_own(session, operation ? proj_normalize_for_visualization(session->context, operation) : NULL);
    if (!operation) {
        place->north = NAN;
        return;
    }
    *position = proj_trans(operation, PJ_FWD, proj_coord(position->x, position->y, 0, 0)).xy;
    double step = (position->y > 0 ? -1e-6 : 1e-6) / session_axis_unit(session, geographic, 0); /* off the pole */
    PJ_XY here = proj_trans(operation, PJ_INV, proj_coord(position->x, position->y, 0, 0)).xy;
    PJ_XY there = proj_trans(operation, PJ_INV, proj_coord(position->x, position->y + step, 0, 0)).xy;
    place->north = DEGREES_PER_RADIAN * atan2((there.x - here.x) / step, (there.y - here.y) / step);
    place->metres_per_unit[0] = place->metres_per_unit[1] = session_axis_unit(session, crs, 0);
}

static double prime_meridian_radians(ProjSession *session, const PJ *crs)
{
    double longitude = 0, unit = 0;
    PJ *meridian = session_own(session, proj_get_prime_meridian(session->context, crs));
    proj_prime_meridian_get_parameters(session->context, meridian, &longitude, &unit, NULL);
    return longitude * unit;
}

static Status find_place(ProjSession *session, const char *text, double x, double y, CrsPlace *place)
{
    PJ *crs;
    TRY(session_parse_crs(session, text, &crs));
    crs = session_horizontal(session, crs);
    PJ *geographic = session_own(session, proj_crs_get_geodetic_crs(session->context, crs));
    if (!is_geographic(geographic))
        return INVALID("the crs \"%.60s\" gives no latitude and longitude", text);
    *place = (CrsPlace){0};
    PJ_XY position = {x, y};
    if (!is_geographic(crs))
        unproject(session, crs, geographic, &position, place);
    double unit = session_axis_unit(session, geographic, 0);
    double longitude = position.x * unit + prime_meridian_radians(session, geographic);
    place->longitude = remainder(DEGREES_PER_RADIAN * longitude, 360);
    place->latitude = DEGREES_PER_RADIAN * position.y * unit;
    if (!(fabs(place->latitude) <= 90 + 1e-9) || isnan(place->longitude + place->north))
        return INVALID("(%.10g, %.10g) is out of range in the crs \"%.60s\": it has no latitude", x, y, text);
    if (is_geographic(crs))
        measure_ground(session, crs, unit, place);
    return STATUS_OK;
}

Status crs_place(const char *crs, double x, double y, CrsPlace *place)
{
    ProjSession session;
    Status status = session_open(&session);
    if (status == STATUS_OK)
        status = find_place(&session, crs, x, y, place);
    session_close(&session);
    return status;
}
