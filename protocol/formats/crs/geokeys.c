#include "protocol/formats/crs/geokeys.h"

#include "protocol/formats/attributes.h"
#include "protocol/formats/crs/proj_session.h"
#include "protocol/formats/crs/wkt.h"
#include "protocol/object_check.h"

#include <geo_normalize.h>
#include <geo_simpletags.h>
#include <geo_tiffp.h>
#include <geotiff.h>
#include <geovalues.h>
#include <math.h>
#include <proj_experimental.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <xtiffio.h>

/* The directory is a header and then the keys, of four numbers each. */
enum {
    KEY_ID,
    KEY_LOCATION,
    KEY_COUNT,
    KEY_VALUE,
    KEY_SIZE,
    HEADER_MINOR_VERSION = 2,
    HEADER_KEY_COUNT = 3,
    MOST_ENTRIES = UINT16_MAX
};

/* How ArcGIS and GDAL store a crs that has no code. */
#define WKT_CITATION "ESRI PE String = "

/* The lengths that heights come in. */
static const struct {
    int code;
    const char *units, *name;
} key_units[] = {{Linear_Meter, "m", "metre"},
                 {Linear_Foot, "ft", "foot"},
                 {Linear_Foot_US_Survey, "us-ft", "US survey foot"},
                 {1033, "cm", "centimetre"},
                 {1025, "mm", "millimetre"}};

/* Whether it is EPSG's, and not unset or the file's own. */
static inline bool is_listed(int code)
{
    return code > 0 && code < KvUserDefined;
}

/* ---- A crs without a code ---- */

/* libgeotiff fills in and normalises the parts. Its own PROJ strings round the parameters and drop the datum. */

/* Each has PROJ's name for it, and for the latitude and longitude of its origin where those are not the usual. */
static const struct Projection {
    int code;
    const char *name, *latitude, *longitude;
} projections[] = {
    {CT_TransverseMercator, "tmerc"},
    {CT_TransvMercator_SouthOriented, "tmerc +axis=wsu"},
    {CT_ObliqueMercator, "omerc +no_uoff", .longitude = "lonc"},
    {CT_HotineObliqueMercatorAzimuthCenter, "omerc", .longitude = "lonc"},
    {CT_ObliqueMercator_Rosenmund, "somerc"},
    {CT_Mercator, "merc"},
    {CT_LambertConfConic_2SP, "lcc"},
    {CT_LambertConfConic_1SP, "lcc", "lat_1"},
    {CT_LambertAzimEqualArea, "laea"},
    {CT_AlbersEqualArea, "aea"},
    {CT_AzimuthalEquidistant, "aeqd"},
    {CT_EquidistantConic, "eqdc"},
    {CT_Stereographic, "stere"},
    {CT_PolarStereographic, "stere", "lat_ts"},
    {CT_ObliqueStereographic, "sterea"},
    {CT_Equirectangular, "eqc"},
    {CT_CassiniSoldner, "cass"},
    {CT_Gnomonic, "gnom"},
    {CT_MillerCylindrical, "mill"},
    {CT_Orthographic, "ortho"},
    {CT_Polyconic, "poly"},
    {CT_Robinson, "robin"},
    {CT_Sinusoidal, "sinu"},
    {CT_VanDerGrinten, "vandg"},
    {CT_NewZealandMapGrid, "nzmg"},
    {CT_CylindricalEqualArea, "cea"},
};

static const char *parameter_name(const struct Projection *projection, int key)
{
    switch (key) {
    case ProjNatOriginLatGeoKey:
    case ProjFalseOriginLatGeoKey:
    case ProjCenterLatGeoKey:
        return projection->latitude ? projection->latitude : "lat_0";
    case ProjNatOriginLongGeoKey:
    case ProjFalseOriginLongGeoKey:
    case ProjCenterLongGeoKey:
    case ProjStraightVertPoleLongGeoKey:
        return projection->longitude ? projection->longitude : "lon_0";
    case ProjFalseEastingGeoKey:
    case ProjFalseOriginEastingGeoKey:
    case ProjCenterEastingGeoKey:
        return "x_0";
    case ProjFalseNorthingGeoKey:
    case ProjFalseOriginNorthingGeoKey:
    case ProjCenterNorthingGeoKey:
        return "y_0";
    case ProjScaleAtNatOriginGeoKey:
    case ProjScaleAtCenterGeoKey:
        return "k_0";
    case ProjStdParallel1GeoKey:
        return names_find(NAMES("merc", "eqc", "cea"), projection->name) >= 0 ? "lat_ts" : "lat_1";
    case ProjStdParallel2GeoKey:
        return "lat_2";
    case ProjAzimuthAngleGeoKey:
        return "alpha";
    case ProjRectifiedGridAngleGeoKey:
        return "gamma";
    default:
        return NULL;
    }
}

/* Finishes a PROJ string, and makes its crs. */
static PJ *create_from(ProjSession *session, Writer *text)
{
    writer_text(text, " +type=crs +ellps=WGS84");
    WRITER_PUT(text, char, '\0');
    PJ *crs = text->status ? NULL : session_own(session, proj_create(session->context, (const char *)text->data));
    writer_discard(text);
    return crs;
}

static void write_proj_string(Writer *text, const struct Projection *projection, const GTIFDefn *parts)
{
    writer_printf(text, "+proj=%s", projection->name);
    for (int i = 0; i < parts->nParms; i++) {
        const char *name = parameter_name(projection, parts->ProjParmId[i]);
        if (name)
            writer_printf(text, " +%s=%.17g", name, parts->ProjParm[i]);
        if (name && name == projection->latitude)
            writer_printf(text, " +lat_0=%.17g",
                          projection->code == CT_PolarStereographic ? copysign(90, parts->ProjParm[i])
                                                                    : parts->ProjParm[i]);
    }
}

static PJ *make_conversion(ProjSession *session, const GTIFDefn *parts)
{
    PJ *conversion = session_look_up(session, parts->ProjCode, PJ_CATEGORY_COORDINATE_OPERATION);
    for (int i = 0; !conversion && i < COUNT_OF(projections); i++) {
        if (projections[i].code != parts->CTProjection)
            continue;
        Writer text = {0};
        write_proj_string(&text, &projections[i], parts);
        conversion = session_own(session, proj_crs_get_coordoperation(session->context, create_from(session, &text)));
    }
    return conversion;
}

static PJ *make_geographic(ProjSession *session, const GTIFDefn *parts, const char *name)
{
    PJ_CONTEXT *context = session->context;
    PJ *listed = session_look_up(session, parts->GCS, PJ_CATEGORY_CRS);
    if (is_geographic(listed))
        return listed;
    bool in_degrees = parts->Model == ModelTypeProjected || fabs(parts->UOMAngleInDegrees - 1) < 1e-9;
    PJ *system = session_own(session, proj_create_ellipsoidal_2D_cs(context, PJ_ELLPS2D_LATITUDE_LONGITUDE,
                                                                    in_degrees ? NULL : "unknown",
                                                                    parts->UOMAngleInDegrees * M_PI / 180));
    PJ *datum = session_look_up(session, parts->Datum, PJ_CATEGORY_DATUM);
    if (!system || !(datum || parts->SemiMinor > 0))
        return NULL;
    if (datum)
        return session_own(session, proj_create_geographic_crs_from_datum(context, name, datum, system));
    double flattening = 1 - parts->SemiMinor / parts->SemiMajor;
    return session_own(session, proj_create_geographic_crs(context, name, "unknown", "unknown", parts->SemiMajor,
                                                           flattening ? 1 / flattening : 0, NULL,
                                                           parts->PMLongToGreenwich, NULL, 0, system));
}

static PJ *assemble(ProjSession *session, const GTIFDefn *parts, const char *name)
{
    PJ_CONTEXT *context = session->context;
    if (parts->Model == ModelTypeGeographic)
        return make_geographic(session, parts, name);
    const char *unit = parts->UOMLengthInMeters == 1 ? "metre" : "unknown";
    PJ *listed = session_look_up(session, parts->PCS, PJ_CATEGORY_CRS);
    PJ *geographic = make_geographic(session, parts, "unknown"), *conversion = make_conversion(session, parts);
    PJ *crs = NULL;
    if (listed) {
        crs = session_own(session, proj_alter_name(context, listed, name));
    } else if (geographic && conversion) {
        PJ *system = session_own(session, proj_create_cartesian_2D_cs(context, PJ_CART2D_EASTING_NORTHING, NULL, 0));
        crs = session_own(session, proj_create_projected_crs(context, name, geographic, conversion, system));
    } else if (parts->UOMLength != KvUserDefined) { /* a site's own system, of which only the unit is known */
        crs = session_own(session, proj_create_engineering_crs(context, name));
    }
    if (!crs)
        return NULL;
    return session_own(session,
                       proj_crs_alter_cs_linear_unit(context, crs, unit, parts->UOMLengthInMeters, NULL, NULL));
}

static PJ *add_datum_shift(ProjSession *session, PJ *crs, const GTIFDefn *parts)
{
    if (!crs || (parts->TOWGS84Count != 3 && parts->TOWGS84Count != 7))
        return crs;
    Writer text = {0};
    for (int i = 0; i < parts->TOWGS84Count; i++)
        writer_printf(&text, "%s%.17g", i == 0 ? "+proj=longlat +towgs84=" : ",", parts->TOWGS84[i]);
    PJ *example = create_from(session, &text);
    PJ *shift = session_own(session, proj_crs_get_coordoperation(session->context, example));
    PJ *hub = session_own(session, proj_get_target_crs(session->context, example));
    return shift && hub ? session_own(session, proj_crs_create_bound_crs(session->context, crs, hub, shift)) : crs;
}

static void ignore_error(GTIF *parsed, int level, const char *format, ...)
{
}

/* The crs of keys that spell out its parts instead of giving one code. NULL if the keys define none. The session owns
 * it. */
static PJ *custom_crs_from_keys(ProjSession *session, const GeoKeys *keys, const char *name)
{
    ST_KEY list[] = {{GTIFF_GEOKEYDIRECTORY, (int)keys->directory_count, STT_SHORT, (void *)keys->directory},
                     {GTIFF_ASCIIPARAMS, (int)keys->ascii_length + 1, STT_ASCII, (void *)keys->ascii},
                     {GTIFF_DOUBLEPARAMS, (int)keys->double_count, STT_DOUBLE, (void *)keys->doubles}};
    ST_TIFF tags = {keys->double_count ? 3 : 2, list};
    TIFFMethod methods;
    GTIFSetSimpleTagsMethods(&methods);
    GTIF *parsed = GTIFNewWithMethodsEx(&tags, &methods, ignore_error, NULL);
    if (!parsed)
        return NULL;
    GTIFAttachPROJContext(parsed, session->context);
    GTIFDefn parts;
    bool defined = GTIFGetDefn(parsed, &parts);
    GTIFFree(parsed);
    return defined ? add_datum_shift(session, assemble(session, &parts, name), &parts) : NULL;
}

/* ---- Reading ---- */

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
        reading->hides_crs = true;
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
    /* Many files of local surveys say "projected", and no more. */
    reading->hides_crs =
        !object_text(object, "crs") &&
        (geokeys_code(&keys, GTModelTypeGeoKey) == ModelTypeGeographic || geokeys_code(&keys, ProjCoordTransGeoKey) ||
         is_listed(geokeys_code(&keys, ProjectionGeoKey)));
    return keys.height_units ? STATUS_OK : remember(&keys, object); /* new keys will hold the unit too */
}

/* ---- Writing ---- */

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

/* By its code, or else by its datum and unit. */
static Status add_vertical_keys(ProjSession *session, PJ *vertical, Writer *directory)
{
    int code = session_identify(session, vertical);
    add_key(directory, VerticalCSTypeGeoKey, 0, 1, is_listed(code) ? code : KvUserDefined);
    if (is_listed(code))
        return STATUS_OK;
    PJ *datum = session_own(session, proj_crs_get_datum_forced(session->context, vertical));
    const char *id = datum ? proj_get_id_code(datum, 0) : NULL;
    code = id && strcmp(proj_get_id_auth_name(datum, 0), "EPSG") == 0 ? (int)strtol(id, NULL, 10) : 0;
    add_key(directory, VerticalDatumGeoKey, 0, 1, is_listed(code) ? code : KvUserDefined);
    for (int i = 0; i < COUNT_OF(key_units); i++)
        if (fabs(session_axis_unit(session, vertical, 0) / metres_per_unit(key_units[i].units) - 1) < 1e-9) {
            add_key(directory, VerticalUnitsGeoKey, 0, 1, key_units[i].code);
            return STATUS_OK;
        }
    return INVALID("GeoTIFF has no code for the unit of this crs's heights; choose nrrd");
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
    int code =
        geographic || proj_get_type(horizontal) == PJ_TYPE_PROJECTED_CRS ? session_identify(session, horizontal) : 0;
    PJ *vertical = compound
                       ? session_unbound(session, session_own(session, proj_crs_get_sub_crs(session->context, crs, 1)))
                       : NULL;
    int model = !is_listed(code) ? KvUserDefined : geographic ? ModelTypeGeographic : ModelTypeProjected;

    add_key(directory, 1, 1, compound, 0); /* the header: GeoTIFF 1.0, or 1.1 for heights */
    add_key(directory, GTModelTypeGeoKey, 0, 1, model);
    add_key(directory, GTRasterTypeGeoKey, 0, 1, RasterPixelIsArea);
    if (is_listed(code)) {
        add_key(directory, geographic ? GeographicTypeGeoKey : ProjectedCSTypeGeoKey, 0, 1, code);
    } else {
        PJ *plane = compound ? session_own(session, proj_crs_get_sub_crs(session->context, crs, 0)) : crs;
        bool shifted = proj_get_type(plane) == PJ_TYPE_BOUND_CRS; /* ESRI's dialect would drop the datum shift */
        const char *wkt =
            shifted ? session_as_wkt(session, plane, PJ_WKT1_GDAL) : session_as_wkt(session, horizontal, PJ_WKT1_ESRI);
        if (!wkt || strlen(wkt) > MOST_ENTRIES / 2)
            return INVALID("the crs \"%.60s\" does not fit in GeoTIFF keys", text);
        writer_printf(ascii, WKT_CITATION "%s|", wkt);
        add_key(directory, PCSCitationGeoKey, TIFFTAG_GEOASCIIPARAMS, ascii->size, 0);
    }
    if (vertical)
        TRY(add_vertical_keys(session, vertical, directory));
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
