#include "protocol/formats/attributes.h"
#include "protocol/formats/crs/custom_crs.h"
#include "protocol/formats/crs/geokeys.h"
#include "protocol/formats/crs/geokeys_directory.h"
#include "protocol/formats/crs/wkt.h"
#include "protocol/object_check.h"

#include <math.h>
#include <proj_experimental.h>
#include <stdio.h>

static const uint16_t *find_key(const GeoKeys *keys, int id, int location)
{
    for (size_t at = KEY_SIZE; at + KEY_SIZE <= keys->directory_count; at += KEY_SIZE)
        if (keys->directory[at + KEY_ID] == id && keys->directory[at + KEY_LOCATION] == location)
            return &keys->directory[at];
    return NULL;
}

int geokeys_code(const GeoKeys *keys, int key)
{
    const uint16_t *found = find_key(keys, key, 0);
    return found ? found[KEY_VALUE] : 0;
}

bool geokeys_are_compound(const GeoKeys *keys)
{
    return geokeys_code(keys, VerticalCSTypeGeoKey) && keys->directory[HEADER_MINOR_VERSION] >= 1;
}

static Status find_text(Arena *arena, const GeoKeys *keys, int id, char **text)
{
    const uint16_t *key = find_key(keys, id, TIFFTAG_GEOASCIIPARAMS);
    bool present = key && key[KEY_VALUE] < keys->ascii_length;
    TRY(ARENA_ZEROED(arena, (present ? key[KEY_COUNT] : 0) + 1, text));
    if (present)
        strncpy(*text, keys->ascii + key[KEY_VALUE], key[KEY_COUNT]);
    (*text)[strcspn(*text, "|")] = '\0';
    return STATUS_OK;
}

/* American files often name a metric State Plane system, and then feet. */
static bool overrides_unit(ProjSession *session, const GeoKeys *keys, int code)
{
    char unit[16];
    snprintf(unit, sizeof unit, "%d", geokeys_code(keys, ProjLinearUnitsGeoKey));
    double metres;
    if (!proj_uom_get_info_from_database(session->context, "EPSG", unit, NULL, &metres, NULL))
        return false;
    PJ *crs = session_look_up(session, code, PJ_CATEGORY_CRS);
    return proj_get_type(crs) == PJ_TYPE_PROJECTED_CRS && fabs(session_axis_unit(session, crs, 0) / metres - 1) > 1e-9;
}

static Status interpret(ProjSession *session, const GeoKeys *keys, Object *object)
{
    int model = geokeys_code(keys, GTModelTypeGeoKey), projected = geokeys_code(keys, ProjectedCSTypeGeoKey);
    int geographic = geokeys_code(keys, GeographicTypeGeoKey);
    if (is_listed(projected) && !overrides_unit(session, keys, projected))
        return crs_set_epsg(object, projected);
    if (is_listed(geographic) &&
        (model == ModelTypeGeographic || model == ModelTypeGeocentric || !(model || projected)))
        return crs_set_epsg(object, geographic);
    char *citation, *name;
    TRY(find_text(&session->arena, keys, PCSCitationGeoKey, &citation));
    const char *wkt = strstr(citation, WKT_CITATION);
    if (wkt)
        return session_read_wkt(session, wkt + strlen(WKT_CITATION), strlen(wkt + strlen(WKT_CITATION)), object);
    TRY(find_text(&session->arena, keys, GTCitationGeoKey, &name));
    PJ *crs = custom_crs_from_keys(session, keys, *name && !strpbrk(name, "\n=") ? name : "unknown");
    wkt = crs ? session_as_wkt(session, crs, PJ_WKT1_GDAL) : NULL;
    return wkt ? crs_set_text(object, wkt) : STATUS_OK;
}

/* A position in key_units, or -1. */
static int find_unit(int code, const char *units)
{
    for (int i = 0; i < COUNT_OF(key_units); i++)
        if (code ? key_units[i].code == code : units && strcmp(key_units[i].units, units) == 0)
            return i;
    return -1;
}

/* NULL if the keys say nothing of heights that the horizontal system does not. American files often name a metric
 * system and then feet, and GeoTIFF 1.0 has a datum's code in place of the system's. */
static PJ *vertical_crs(ProjSession *session, const GeoKeys *keys, PJ *horizontal)
{
    int code = geokeys_code(keys, VerticalCSTypeGeoKey), datum_code = geokeys_code(keys, VerticalDatumGeoKey);
    int unit = find_unit(geokeys_code(keys, VerticalUnitsGeoKey), keys->height_units);
    double metres = unit < 0 ? 0 : metres_per_unit(key_units[unit].units);
    PJ *listed = is_listed(code) ? session_look_up(session, code, PJ_CATEGORY_CRS) : NULL, *datum = NULL;
    if (listed && proj_get_type(listed) == PJ_TYPE_VERTICAL_CRS) {
        if (unit < 0 || fabs(session_axis_unit(session, listed, 0) / metres - 1) < 1e-9)
            return listed;
        datum = session_own(session, proj_crs_get_datum_forced(session->context, listed));
    } else if (is_listed(datum_code) || is_listed(code)) {
        datum = session_look_up(session, is_listed(datum_code) ? datum_code : code, PJ_CATEGORY_DATUM);
        datum = datum && proj_get_type(datum) == PJ_TYPE_VERTICAL_REFERENCE_FRAME ? datum : NULL;
    }
    double usual = is_geographic(horizontal) ? 1 : session_axis_unit(session, horizontal, 0);
    if (!datum && (unit < 0 || fabs(usual / metres - 1) < 1e-9))
        return NULL;
    const char *name = datum ? proj_get_name(datum) : "unknown", *id = datum ? proj_get_id_code(datum, 0) : NULL;
    return session_own(session, proj_create_vertical_crs_ex(session->context, name, name, id ? "EPSG" : NULL, id,
                                                            unit < 0 ? "unknown" : key_units[unit].name,
                                                            unit < 0 ? usual : metres, NULL, NULL, NULL, NULL, NULL));
}

static Status add_vertical(ProjSession *session, const GeoKeys *keys, Object *object)
{
    const char *text = object_text(object, "crs");
    if (!text) {
        int unit = find_unit(geokeys_code(keys, ProjLinearUnitsGeoKey), NULL);
        return unit < 0 ? STATUS_OK : object_set_attribute(object, "units", json_string(key_units[unit].units));
    }
    PJ *crs;
    int code = geokeys_code(keys, VerticalCSTypeGeoKey);
    if (!(code || geokeys_code(keys, VerticalDatumGeoKey) || geokeys_code(keys, VerticalUnitsGeoKey) ||
          keys->height_units) ||
        session_parse_crs(session, text, &crs) != STATUS_OK || proj_get_type(crs) == PJ_TYPE_COMPOUND_CRS)
        return STATUS_OK;
    PJ *vertical = vertical_crs(session, keys, session_unbound(session, crs));
    if (!vertical) { /* GeoTIFF 1.1 names a 3D system for heights above its ellipsoid */
        PJ *whole = is_listed(code) && is_geographic(crs) ? session_look_up(session, code, PJ_CATEGORY_CRS) : NULL;
        return whole && proj_get_type(whole) == PJ_TYPE_GEOGRAPHIC_3D_CRS ? crs_set_epsg(object, code) : STATUS_OK;
    }
    char name[256];
    snprintf(name, sizeof name, "%.120s + %.120s", proj_get_name(crs), proj_get_name(vertical));
    PJ *compound = session_own(session, proj_create_compound_crs(session->context, name, crs, vertical));
    const char *wkt = compound ? session_as_wkt(session, compound, PJ_WKT1_GDAL) : NULL;
    return wkt ? session_read_wkt(session, wkt, strlen(wkt), object) : STATUS_OK;
}

static Status remember(const GeoKeys *keys, Object *object)
{
    json_t *directory = json_array(), *doubles = json_array();
    for (size_t i = 0; i < keys->directory_count; i++)
        json_array_append_new(directory, json_integer(keys->directory[i]));
    for (size_t i = 0; i < keys->double_count; i++)
        json_array_append_new(doubles, json_real(isfinite(keys->doubles[i]) ? keys->doubles[i] : 0));
    if (json_array_size(directory) != keys->directory_count || json_array_size(doubles) != keys->double_count)
        json_array_clear(directory); /* out of memory: the writer will make new keys */
    return object_set_meta(object, "geokeys",
                           json_pack("{s:O?, s:o, s:o, s:o}", "crs", json_object_get(object->attributes, "crs"),
                                     "directory", directory, "doubles", doubles, "ascii",
                                     text_to_json(keys->ascii, keys->ascii_length)));
}

Status geokeys_read(Reading *reading, const GeoKeys *given, Object *object)
{
    if (given->directory_count <= KEY_SIZE)
        return STATUS_OK;
    if (given->directory_count > MOST_ENTRIES || given->double_count > MOST_ENTRIES ||
        given->ascii_length > MOST_ENTRIES ||
        given->directory_count < (given->directory[HEADER_KEY_COUNT] + 1u) * KEY_SIZE) {
        warn(reading->warnings, "The GeoTIFF keys of %s are damaged, so it has no crs.", reading->name);
        return STATUS_OK;
    }
    GeoKeys keys = *given;
    char *ascii;
    TRY(ARENA_ZEROED(reading->arena, keys.ascii_length + 1, &ascii));
    for (size_t i = 0; i < keys.ascii_length; i++) /* LAS ends each text with a NUL, and TIFF with a bar */
        ascii[i] = keys.ascii[i] ? keys.ascii[i] : '|';
    keys.ascii = ascii;

    ProjSession session;
    Status status = session_open(&session);
    if (status == STATUS_OK)
        status = interpret(&session, &keys, object);
    if (status == STATUS_OK)
        status = add_vertical(&session, &keys, object);
    session_close(&session);
    TRY(status);
    if (!object_text(object, "crs") && is_listed(geokeys_code(&keys, GTModelTypeGeoKey)))
        warn(reading->warnings, "The GeoTIFF keys of %s define no crs that is known, so it has none.", reading->name);
    return keys.height_units ? STATUS_OK : remember(&keys, object); /* new keys will hold the unit too */
}
