#include "protocol/formats/crs/crs.h"

#include "common/interruption.h"
#include "protocol/formats/crs/proj_session.h"

#include <math.h>
#include <proj_experimental.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DEGREES_PER_RADIAN (180 / M_PI)
#define SAME_ELLIPSOID_METRES 10

enum { SYSTEMS_REMEMBERED = 16, POINTS_PER_TURN = 1 << 14 };

/* A crs, taken apart. That takes PROJ milliseconds, so the latest are remembered, and used only within a session. */
typedef struct {
    char *text;
    CrsUnits units;
    PJ *map;             /* the horizontal part, with its datum shift if it has one */
    PJ *height_datum;    /* NULL if it names none */
    bool ellipsoidal;    /* its heights count from the ellipsoid */
    PJ *globe;           /* the geographic crs under the map; NULL unless it is on earth */
    PJ *to_globe;        /* NULL for a map that is the globe, or that PROJ cannot invert */
    double radians;      /* in the globe's unit */
    double meridian;     /* radians east of Greenwich */
    double major, minor; /* the ellipsoid's semi-axes */
    uint64_t last_use;
} System;

static System systems[SYSTEMS_REMEMBERED];

static void read_globe(ProjSession *session, PJ *horizontal, System *system)
{
    PJ_CONTEXT *context = session->context;
    PJ *globe = session_own(session, proj_crs_get_geodetic_crs(context, horizontal));
    system->globe = proj_clone(context, globe);
    system->radians = session_axis_unit(session, globe, 0);
    double unit = 0;
    proj_prime_meridian_get_parameters(context, session_own(session, proj_get_prime_meridian(context, globe)),
                                       &system->meridian, &unit, NULL);
    system->meridian *= unit;
    proj_ellipsoid_get_parameters(context, session_own(session, proj_get_ellipsoid(context, globe)), &system->major,
                                  &system->minor, NULL, NULL);
    if (system->units.geographic)
        return;
    PJ *operation = session_own(session, proj_create_crs_to_crs_from_pj(context, horizontal, globe, NULL, NULL));
    system->to_globe = operation ? proj_normalize_for_visualization(context, operation) : NULL;
}

static void read_heights(ProjSession *session, PJ *crs, System *system)
{
    if (proj_get_type(crs) != PJ_TYPE_COMPOUND_CRS) {
        system->units.metres_per_height_unit = session_axis_unit(session, crs, 2);
        system->ellipsoidal = system->units.on_earth && system->units.metres_per_height_unit > 0;
        return;
    }
    PJ *vertical = session_unbound(session, session_own(session, proj_crs_get_sub_crs(session->context, crs, 1)));
    system->units.metres_per_height_unit = session_axis_unit(session, vertical, 0);
    PJ *datum = session_own(session, proj_crs_get_datum_forced(session->context, vertical));
    const char *name = datum ? proj_get_name(datum) : NULL;
    if (name && *name && !strcasestr(name, "unknown") && !strcasestr(name, "unspecified") &&
        !strcasestr(name, "unnamed"))
        system->height_datum = proj_clone(session->context, datum);
}

static Status read_system(ProjSession *session, const char *text, System *system)
{
    PJ *crs;
    TRY(session_parse_crs(session, text, &crs));
    PJ *horizontal = session_horizontal(session, crs), *unbound = session_unbound(session, crs);
    double unit = session_axis_unit(session, horizontal, 0);
    if (!(unit > 0))
        return INVALID("the crs \"%.60s\" has no unit", text);
    bool geographic = is_geographic(horizontal);
    *system = (System){strdup(text),
                       {.geographic = geographic,
                        .on_earth = geographic || proj_get_type(horizontal) == PJ_TYPE_PROJECTED_CRS,
                        .geocentric = proj_get_type(horizontal) == PJ_TYPE_GEOCENTRIC_CRS,
                        .metres_per_unit = geographic ? 0 : unit}};
    if (!system->text)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "no memory is left for a crs");
    read_heights(session, unbound, system);
    if (!system->units.on_earth)
        return STATUS_OK;
    PJ *map = proj_get_type(unbound) == PJ_TYPE_COMPOUND_CRS
                  ? session_own(session, proj_crs_get_sub_crs(session->context, unbound, 0))
                  : crs;
    system->map = proj_crs_demote_to_2D(session->context, NULL, map);
    read_globe(session, horizontal, system);
    return STATUS_OK;
}

static Status find_system(ProjSession *session, const char *text, const System **found)
{
    static uint64_t uses;
    System *oldest = systems;
    for (System *system = systems; system < systems + SYSTEMS_REMEMBERED; system++) {
        if (system->text && strcmp(system->text, text) == 0) {
            system->last_use = ++uses;
            *found = system;
            return STATUS_OK;
        }
        oldest = system->last_use < oldest->last_use ? system : oldest;
    }
    System read;
    TRY(read_system(session, text, &read));
    free(oldest->text);
    proj_destroy(oldest->map);
    proj_destroy(oldest->height_datum);
    proj_destroy(oldest->globe);
    proj_destroy(oldest->to_globe);
    *oldest = read;
    oldest->last_use = ++uses;
    *found = oldest;
    return STATUS_OK;
}

/* The body of a function that does `work` in `session`, with `system` for the crs `text`. */
#define WITH_SYSTEM(text, work)                        \
    ProjSession session;                               \
    const System *system;                              \
    Status status = session_open(&session);            \
    if (status == STATUS_OK)                           \
        status = find_system(&session, text, &system); \
    if (status == STATUS_OK)                           \
        status = (work);                               \
    session_close(&session);                           \
    return status

Status crs_units(const char *crs, CrsUnits *units)
{
    WITH_SYSTEM(crs, (*units = system->units, STATUS_OK));
}

/* ---- Places ---- */

/* In radians. */
static PJ_LP on_globe(const System *system, double x, double y)
{
    PJ_XY angles = system->units.geographic ? (PJ_XY){x, y}
                   : system->to_globe       ? proj_trans(system->to_globe, PJ_FWD, proj_coord(x, y, 0, 0)).xy
                                            : (PJ_XY){NAN, NAN};
    return (PJ_LP){angles.x * system->radians + system->meridian, angles.y * system->radians};
}

/* The ellipsoid's radius of curvature across the meridian, and in `along` the one along it. */
static double radius_across(const System *system, double latitude, double *along)
{
    double flatness = system->minor * system->minor / (system->major * system->major);
    double w = sqrt(1 - (1 - flatness) * sin(latitude) * sin(latitude));
    *along = system->major * flatness / (w * w * w);
    return system->major / w;
}

/* Metres east and north of `here`, in its tangent plane, which also serves at a pole. */
static PJ_XY seen_from(const System *system, PJ_LP here, PJ_LP there)
{
    double along, across = radius_across(system, here.phi, &along), turn = there.lam - here.lam;
    return (PJ_XY){across * cos(there.phi) * sin(turn),
                   along * (sin(there.phi) * cos(here.phi) - cos(there.phi) * sin(here.phi) * cos(turn))};
}

/* By central differences over 20 m. */
static PJ_XY step_on_ground(const System *system, PJ_LP here, double x, double y, int axis)
{
    double step = 10 / system->units.metres_per_unit, dx = axis == 0 ? step : 0, dy = axis == 1 ? step : 0;
    PJ_XY ahead = seen_from(system, here, on_globe(system, x + dx, y + dy));
    PJ_XY behind = seen_from(system, here, on_globe(system, x - dx, y - dy));
    return (PJ_XY){(ahead.x - behind.x) / (2 * step), (ahead.y - behind.y) / (2 * step)};
}

static Status find_place(const System *system, double x, double y, CrsPlace *place)
{
    if (!system->units.on_earth)
        return INVALID("the crs \"%.60s\" gives no latitude and longitude", system->text);
    PJ_LP here = on_globe(system, x, y);
    *place = (CrsPlace){DEGREES_PER_RADIAN * here.phi, remainder(DEGREES_PER_RADIAN * here.lam, 360)};
    if (system->units.geographic) {
        double along, across = radius_across(system, here.phi, &along);
        place->ground[0][0] = system->radians * across * cos(here.phi);
        place->ground[1][1] = system->radians * along;
    } else {
        PJ_XY x_step = step_on_ground(system, here, x, y, 0), y_step = step_on_ground(system, here, x, y, 1);
        double length = hypot(y_step.x, y_step.y);
        place->north = -DEGREES_PER_RADIAN * atan2(y_step.x, y_step.y);
        place->ground[0][0] = (x_step.x * y_step.y - x_step.y * y_step.x) / length;
        place->ground[1][0] = (x_step.x * y_step.x + x_step.y * y_step.y) / length;
        place->ground[1][1] = length;
    }
    if (!(fabs(place->latitude) <= 90 + 1e-9) || isnan(place->longitude + place->ground[0][0]))
        return INVALID("(%.10g, %.10g) is out of range in the crs \"%.60s\": it has no latitude", x, y, system->text);
    return STATUS_OK;
}

Status crs_place(const char *crs, double x, double y, CrsPlace *place)
{
    WITH_SYSTEM(crs, find_place(system, x, y, place));
}

int crs_utm_zone(double longitude, double latitude)
{
    int zone = latitude > 84 || latitude < -80 ? 61 : (int)((remainder(longitude, 360) + 180) / 6) % 60 + 1;
    return (latitude < 0 ? 32700 : 32600) + zone;
}

static Status copy_text(Arena *arena, const char *text, const char **copy)
{
    char *made;
    TRY(ARENA_NEW(arena, strlen(text) + 1, &made));
    *copy = memcpy(made, text, strlen(text) + 1);
    return STATUS_OK;
}

static Status make_local_map(ProjSession *session, const System *system, double longitude, double latitude,
                             Arena *arena, const char **local)
{
    PJ_CONTEXT *context = session->context;
    PJ *conversion = session_own(session, proj_create_conversion_stereographic(
                                              context, latitude, longitude - DEGREES_PER_RADIAN * system->meridian, 1,
                                              0, 0, "degree", M_PI / 180, "metre", 1));
    PJ *axes = session_own(session, proj_create_cartesian_2D_cs(context, PJ_CART2D_EASTING_NORTHING, "metre", 1));
    PJ *map = session_own(session, proj_create_projected_crs(context, "local metres", system->globe, conversion, axes));
    const char *text = map ? proj_as_wkt(context, map, PJ_WKT2_2019, NULL) : NULL;
    if (!text)
        return INVALID("the crs \"%.60s\" gives no latitude and longitude", system->text);
    return copy_text(arena, text, local);
}

Status crs_local_map(Arena *arena, const char *crs, double longitude, double latitude, const char **local)
{
    WITH_SYSTEM(crs, make_local_map(&session, system, longitude, latitude, arena, local));
}

/* ---- Two systems ---- */

static Status compare_maps(ProjSession *session, const System *one, const char *text, bool *same)
{
    const System *other;
    TRY(find_system(session, text, &other));
    *same = one->map && other->map &&
            proj_is_equivalent_to_with_ctx(session->context, one->map, other->map,
                                           PJ_COMP_EQUIVALENT_EXCEPT_AXIS_ORDER_GEOGCRS);
    return STATUS_OK;
}

Status crs_same_map(const char *one, const char *other, bool *same)
{
    WITH_SYSTEM(one, compare_maps(&session, system, other, same));
}

static const char *heights_count_from(const System *system)
{
    return system->height_datum ? proj_get_name(system->height_datum) : system->ellipsoidal ? "the ellipsoid" : NULL;
}

static Status compare_heights(ProjSession *session, const System *one, const char *text)
{
    const System *other;
    TRY(find_system(session, text, &other));
    if (!heights_count_from(one) || !heights_count_from(other) || (one->ellipsoidal && other->ellipsoidal))
        return STATUS_OK;
    if (one->height_datum && other->height_datum &&
        proj_is_equivalent_to_with_ctx(session->context, one->height_datum, other->height_datum, PJ_COMP_EQUIVALENT))
        return STATUS_OK;
    return INVALID("its heights count from %.80s, and the other input's from %.80s. Bring them to one vertical datum "
                   "first, or if they have one, give both the same `crs`",
                   heights_count_from(one), heights_count_from(other));
}

Status crs_require_same_vertical_datum(const char *one, const char *other)
{
    WITH_SYSTEM(one, compare_heights(&session, system, other));
}

static void close_reprojection(void *operation)
{
    ProjSession session;
    session_open(&session);
    proj_destroy(operation);
    session_close(&session);
}

/* PROJ lists the operations that cover an area, the most accurate first. */
static PJ *best_operation(ProjSession *session, const System *from, const System *to, const CrsPlace *place)
{
    PJ_CONTEXT *context = session->context;
    PJ_OPERATION_FACTORY_CONTEXT *factory = proj_create_operation_factory_context(context, NULL);
    if (!factory)
        return NULL;
    proj_operation_factory_context_set_spatial_criterion(context, factory, PROJ_SPATIAL_CRITERION_PARTIAL_INTERSECTION);
    proj_operation_factory_context_set_grid_availability_use(context, factory,
                                                             PROJ_GRID_AVAILABILITY_DISCARD_OPERATION_IF_MISSING_GRID);
    const double near = 1e-4;
    proj_operation_factory_context_set_area_of_interest(
        context, factory, fmax(place->longitude - near, -180), fmax(place->latitude - near, -90),
        fmin(place->longitude + near, 180), fmin(place->latitude + near, 90));
    PJ_OBJ_LIST *list = proj_create_operations(context, from->map, to->map, factory);
    PJ *best = list && proj_list_get_count(list) > 0 ? session_own(session, proj_list_get(context, list, 0)) : NULL;
    proj_list_destroy(list);
    proj_operation_factory_context_destroy(factory);
    /* Outside the area for which either crs is meant, that list may be empty. */
    return best ? best : session_own(session, proj_create_crs_to_crs_from_pj(context, from->map, to->map, NULL, NULL));
}

/* Where no shift between two datums is known, PROJ takes them as one. That is right to a few metres for those on the
 * ellipsoid of GPS, and by convention for a sphere. Between two ellipsoids it is hundreds of metres off. */
static bool lacks_datum_shift(ProjSession *session, const PJ *operation, const System *from, const System *to)
{
    bool has_sphere = from->major == from->minor || to->major == to->minor;
    return !has_sphere && fabs(from->major - to->major) + fabs(from->minor - to->minor) > SAME_ELLIPSOID_METRES &&
           proj_coordoperation_has_ballpark_transformation(session->context, operation);
}

static Status choose_operation(ProjSession *session, const System *from, const char *text, double x, double y,
                               Arena *arena, Reprojection *reprojection)
{
    const System *to;
    CrsPlace place;
    TRY(find_system(session, text, &to));
    TRY(find_place(from, x, y, &place));
    PJ *best = to->map ? best_operation(session, from, to, &place) : NULL;
    if (best && lacks_datum_shift(session, best, from, to))
        return INVALID("no shift is known here from the datum \"%.60s\" to \"%.60s\", and they may be hundreds of "
                       "metres apart; give each input's `crs` as an EPSG code, or as WKT with TOWGS84",
                       proj_get_name(from->globe), proj_get_name(to->globe));
    if (best) {
        double accuracy = proj_coordoperation_get_accuracy(session->context, best);
        reprojection->accuracy = accuracy >= 0 ? accuracy : proj_get_type(best) == PJ_TYPE_CONVERSION ? 0 : NAN;
        TRY(copy_text(arena, proj_get_name(best) ? proj_get_name(best) : "unnamed", &reprojection->name));
        reprojection->operation = proj_normalize_for_visualization(session->context, best);
    }
    return reprojection->operation ? STATUS_OK
                                   : INVALID("no way is known from the crs \"%.60s\" to \"%.60s\"", from->text, text);
}

static Status find_operation(Arena *arena, const char *from, const char *to, double x, double y,
                             Reprojection *reprojection)
{
    WITH_SYSTEM(from, choose_operation(&session, system, to, x, y, arena, reprojection));
}

Status reprojection_open(Arena *arena, const char *from, const char *to, double x, double y, Reprojection **opened)
{
    TRY(ARENA_ZEROED(arena, 1, opened));
    TRY(find_operation(arena, from, to, x, y, *opened));
    return arena_defer(arena, close_reprojection, (*opened)->operation);
}

static Status reproject_rows(PJ *operation, PJ_DIRECTION direction, double *row, int64_t count, int columns)
{
    for (int64_t i = 0; i < count; i++, row += columns) {
        if (!isfinite(row[0] + row[1]))
            continue;
        PJ_XY moved = proj_trans(operation, direction, proj_coord(row[0], row[1], 0, HUGE_VAL)).xy;
        if (!isfinite(moved.x + moved.y))
            return INVALID("the point (%.10g, %.10g) has no place in the other crs; check both", row[0], row[1]);
        row[0] = moved.x;
        row[1] = moved.y;
    }
    return STATUS_OK;
}

/* In turns, so that other calls get PROJ in between. */
Status reproject(const Reprojection *reprojection, bool backwards, double *positions, int64_t count, int columns)
{
    for (int64_t first = 0; first < count; first += POINTS_PER_TURN) {
        TRY(interruption_check());
        ProjSession session;
        Status status = session_open(&session);
        if (status == STATUS_OK)
            status = reproject_rows(reprojection->operation, backwards ? PJ_INV : PJ_FWD, positions + first * columns,
                                    count - first < POINTS_PER_TURN ? count - first : POINTS_PER_TURN, columns);
        session_close(&session);
        TRY(status);
    }
    return STATUS_OK;
}
