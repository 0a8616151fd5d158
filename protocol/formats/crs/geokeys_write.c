#include "protocol/formats/crs/geokeys.h"
#include "protocol/formats/crs/geokeys_directory.h"
#include "protocol/formats/crs/wkt.h"
#include "protocol/object_check.h"

#include <math.h>
#include <stdlib.h>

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
static Status add_vertical(ProjSession *session, PJ *vertical, Writer *directory)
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
        TRY(add_vertical(session, vertical, directory));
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
