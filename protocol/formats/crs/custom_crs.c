/* libgeotiff fills in and normalises the parts. Its own PROJ strings round the parameters and drop the datum. */
#include "protocol/formats/crs/custom_crs.h"

#include <geo_normalize.h>
#include <geo_simpletags.h>
#include <geo_tiffp.h>
#include <geovalues.h>
#include <math.h>
#include <proj_experimental.h>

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

PJ *custom_crs_from_keys(ProjSession *session, const GeoKeys *keys, const char *name)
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
