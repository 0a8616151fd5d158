#include "protocol/formats/grid/geokeys.h"

#include "protocol/formats/attributes.h"
#include "protocol/formats/grid/custom_crs.h"

#include <geotiff.h>
#include <geovalues.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <xtiffio.h>

/* The directory is a header and then the keys, of four numbers each. */
enum { KEY_ID, KEY_LOCATION, KEY_COUNT, KEY_VALUE, KEY_SIZE, HEADER_KEY_COUNT = 3, MOST_ENTRIES = UINT16_MAX };

/* How ArcGIS and GDAL store a crs that has no code. */
#define WKT_CITATION "ESRI PE String = "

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

static bool is_listed(int code)
{
    return code > 0 && code < KvUserDefined;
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

static Status set_crs(Object *object, const char *text)
{
    return object_set_attribute(object, "crs", text_to_json(text, strlen(text)));
}

static Status set_epsg(Object *object, int code)
{
    char text[24];
    snprintf(text, sizeof text, "EPSG:%d", code);
    return set_crs(object, text);
}

/* The EPSG code of an equivalent crs, or 0. */
static int identify(ProjSession *session, PJ *crs)
{
    enum { EQUIVALENT = 70 }; /* PROJ's confidence where only the names differ */
    int *confidence = NULL, code = 0;
    PJ_OBJ_LIST *matches = proj_identify(session->context, session_unbound(session, crs), "EPSG", NULL, &confidence);
    int count = matches ? proj_list_get_count(matches) : 0;
    if (count > 0 && confidence[0] >= EQUIVALENT && (count == 1 || confidence[1] < confidence[0])) {
        const char *id = proj_get_id_code(session_own(session, proj_list_get(session->context, matches, 0)), 0);
        code = id ? (int)strtol(id, NULL, 10) : 0;
    }
    proj_list_destroy(matches);
    proj_int_list_destroy(confidence);
    return code;
}

static const char *as_wkt(ProjSession *session, const PJ *crs, PJ_WKT_TYPE dialect)
{
    const char *wkt = proj_as_wkt(session->context, crs, dialect, NAMES("MULTILINE=NO"));
    return wkt ? wkt : proj_as_wkt(session->context, crs, PJ_WKT2_2019, NAMES("MULTILINE=NO"));
}

static Status read_wkt(ProjSession *session, const char *wkt, size_t length, Object *object)
{
    char *text;
    TRY(ARENA_ZEROED(&session->arena, length + 1, &text));
    memcpy(text, wkt, length);
    PJ *crs;
    int code = session_parse_crs(session, text, &crs) == STATUS_OK ? identify(session, crs) : 0;
    return code ? set_epsg(object, code) : *text ? set_crs(object, text) : STATUS_OK;
}

Status crs_read_wkt(const char *wkt, size_t length, Object *object)
{
    ProjSession session;
    Status status = session_open(&session);
    if (status == STATUS_OK)
        status = read_wkt(&session, wkt, length, object);
    session_close(&session);
    return status;
}

static Status write_wkt(ProjSession *session, Arena *arena, const char *text, const char **wkt)
{
    PJ *crs;
    TRY(session_parse_crs(session, text, &crs));
    const char *made = as_wkt(session, crs, PJ_WKT1_GDAL);
    char *copy;
    TRY(ARENA_NEW(arena, strlen(made ? made : text) + 1, &copy));
    *wkt = memcpy(copy, made ? made : text, strlen(made ? made : text) + 1);
    return STATUS_OK;
}

Status crs_write_wkt(Arena *arena, const char *crs, const char **wkt)
{
    ProjSession session;
    Status status = session_open(&session);
    if (status == STATUS_OK)
        status = write_wkt(&session, arena, crs, wkt);
    session_close(&session);
    return status;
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
        return set_epsg(object, projected);
    if (is_listed(geographic) &&
        (model == ModelTypeGeographic || model == ModelTypeGeocentric || !(model || projected)))
        return set_epsg(object, geographic);
    char *citation, *name;
    TRY(find_text(&session->arena, keys, PCSCitationGeoKey, &citation));
    const char *wkt = strstr(citation, WKT_CITATION);
    if (wkt)
        return read_wkt(session, wkt + strlen(WKT_CITATION), strlen(wkt + strlen(WKT_CITATION)), object);
    TRY(find_text(&session->arena, keys, GTCitationGeoKey, &name));
    PJ *crs = custom_crs_from_keys(session, keys, *name && !strpbrk(name, "\n=") ? name : "unknown");
    wkt = crs ? as_wkt(session, crs, PJ_WKT1_GDAL) : NULL;
    return wkt ? set_crs(object, wkt) : STATUS_OK;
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
    session_close(&session);
    TRY(status);
    if (!object_text(object, "crs") && is_listed(geokeys_code(&keys, GTModelTypeGeoKey)))
        warn(reading->warnings, "The GeoTIFF keys of %s define no crs that is known, so it has none.", reading->name);
    return remember(&keys, object);
}

static bool still_apply(const json_t *memory, const char *crs)
{
    const char *then = json_string_value(json_object_get(memory, "crs"));
    const json_t *directory = json_object_get(memory, "directory");
    return (crs && then ? strcmp(crs, then) == 0 : crs == then) && json_is_string(json_object_get(memory, "ascii")) &&
           json_array_size(directory) > KEY_SIZE && json_array_size(directory) <= MOST_ENTRIES &&
           json_array_size(json_object_get(memory, "doubles")) <= MOST_ENTRIES;
}

static Status recall(Arena *arena, const json_t *memory, GeoKeys *keys)
{
    const json_t *codes = json_object_get(memory, "directory"), *numbers = json_object_get(memory, "doubles");
    uint16_t *directory;
    double *doubles;
    TRY(ARENA_NEW(arena, json_array_size(codes), &directory));
    TRY(ARENA_NEW(arena, json_array_size(numbers), &doubles));
    for (size_t i = 0; i < json_array_size(codes); i++) {
        double code = json_number_value(json_array_get(codes, i));
        directory[i] = dtype_holds(DTYPE_U16, code) ? (uint16_t)code : 0;
    }
    for (size_t i = 0; i < json_array_size(numbers); i++)
        doubles[i] = json_number_value(json_array_get(numbers, i));
    const char *ascii = json_string_value(json_object_get(memory, "ascii"));
    *keys = (GeoKeys){directory, doubles, ascii, json_array_size(codes), json_array_size(numbers), strlen(ascii)};
    return STATUS_OK;
}

static void add_key(Writer *directory, int id, int location, size_t count, int value)
{
    writer_bytes(directory, (uint16_t[]){id, location, count, value}, KEY_SIZE * sizeof(uint16_t));
}

static Status compose(ProjSession *session, Arena *arena, const char *text, GeoKeys *keys)
{
    PJ *crs;
    TRY(session_parse_crs(session, text, &crs));
    Writer *directory, *ascii;
    TRY(writer_new(arena, &directory));
    TRY(writer_new(arena, &ascii));
    PJ *horizontal = session_horizontal(session, crs);
    bool compound = proj_get_type(crs) == PJ_TYPE_COMPOUND_CRS, geographic = is_geographic(horizontal);
    int code = geographic || proj_get_type(horizontal) == PJ_TYPE_PROJECTED_CRS ? identify(session, horizontal) : 0;
    int vertical =
        compound ? identify(session, session_own(session, proj_crs_get_sub_crs(session->context, crs, 1))) : 0;
    int model = !is_listed(code) ? KvUserDefined : geographic ? ModelTypeGeographic : ModelTypeProjected;

    add_key(directory, 1, 1, is_listed(vertical), 0); /* the header: GeoTIFF 1.0, or 1.1 for heights */
    add_key(directory, GTModelTypeGeoKey, 0, 1, model);
    add_key(directory, GTRasterTypeGeoKey, 0, 1, RasterPixelIsArea);
    if (is_listed(code)) {
        add_key(directory, geographic ? GeographicTypeGeoKey : ProjectedCSTypeGeoKey, 0, 1, code);
    } else {
        bool shifted = proj_get_type(crs) == PJ_TYPE_BOUND_CRS; /* ESRI's dialect would drop the datum shift */
        const char *wkt = shifted ? as_wkt(session, crs, PJ_WKT1_GDAL) : as_wkt(session, horizontal, PJ_WKT1_ESRI);
        if (!wkt || strlen(wkt) > MOST_ENTRIES / 2)
            return INVALID("the crs \"%.60s\" does not fit in GeoTIFF keys", text);
        writer_printf(ascii, WKT_CITATION "%s|", wkt);
        add_key(directory, PCSCitationGeoKey, TIFFTAG_GEOASCIIPARAMS, ascii->size, 0);
    }
    if (is_listed(vertical))
        add_key(directory, VerticalCSTypeGeoKey, 0, 1, vertical);
    WRITER_PUT(ascii, char, '\0');
    TRY(directory->status);
    TRY(ascii->status);
    uint16_t *entries = (uint16_t *)directory->data;
    *keys = (GeoKeys){entries, NULL, (char *)ascii->data, directory->size / sizeof *entries, 0, ascii->size - 1};
    entries[HEADER_KEY_COUNT] = keys->directory_count / KEY_SIZE - 1;
    return STATUS_OK;
}

Status geokeys_write(Writing *writing, const Object *object, GeoKeys *keys)
{
    *keys = (GeoKeys){.ascii = ""};
    const char *crs = object_text(object, "crs");
    if (still_apply(object_meta(object, "geokeys"), crs))
        return recall(writing->arena, object_meta(object, "geokeys"), keys);
    if (!crs)
        return STATUS_OK;
    ProjSession session;
    Status status = session_open(&session);
    if (status == STATUS_OK)
        status = compose(&session, writing->arena, crs, keys);
    session_close(&session);
    return status;
}
