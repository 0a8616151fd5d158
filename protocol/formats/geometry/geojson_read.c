#include "protocol/formats/crs/wkt.h"
#include "protocol/formats/cursor.h"
#include "protocol/formats/geometry/geojson.h"
#include "protocol/json_tree.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

typedef Status Adder(Features *features, json_t *value);

static Status add_position(Features *features, const json_t *list)
{
    const json_t *x = json_array_get(list, 0), *y = json_array_get(list, 1), *z = json_array_get(list, 2);
    if (!json_is_number(x) || !json_is_number(y) || (z && !json_is_number(z) && !json_is_null(z)))
        return INVALID("a position must be two or three numbers, nested as deep as its geometry's type says");
    return features_add_position(features, json_number_value(x), json_number_value(y),
                                 json_is_number(z) ? json_number_value(z) : NAN);
}

static Status add_path(Features *features, const json_t *positions)
{
    if (!json_is_array(positions))
        return INVALID("a line or a ring must list two positions or more");
    for (size_t i = 0; i < json_array_size(positions); i++)
        TRY(add_position(features, json_array_get(positions, i)));
    return features_end_path(features);
}

static Status add_point(Features *features, json_t *position)
{
    if (!json_is_array(position) || json_array_size(position))
        TRY(add_position(features, position));
    return features_end_geometry(features, GEOMETRY_POINTS);
}

static Status add_line(Features *features, json_t *positions)
{
    TRY(add_path(features, positions));
    return features_end_geometry(features, GEOMETRY_LINES);
}

static Status add_polygon(Features *features, json_t *rings)
{
    if (!json_is_array(rings))
        return INVALID("a polygon must be a list of rings");
    for (size_t i = 0; i < json_array_size(rings); i++)
        TRY(add_path(features, json_array_get(rings, i)));
    return features_end_geometry(features, GEOMETRY_POLYGON);
}

static Status add_each(Features *features, const json_t *parent, const char *key, Adder *add)
{
    const json_t *list = json_object_get(parent, key);
    if (!json_is_array(list))
        return INVALID("\"%s\" must be a list", key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        Status status = add(features, json_array_get(list, i));
        if (status != STATUS_OK) {
            error_prefix("%s[%zu]", key, i);
            return status;
        }
    }
    return STATUS_OK;
}

static Adder add_any;

/* As in GDAL, a feature's id is one more property. A geometry that stands alone is a feature too. */
static Status add_feature(Features *features, json_t *feature)
{
    TRY(add_any(features, feature));
    json_t *properties = json_object_get(feature, "properties"), *id = json_object_get(feature, "id");
    if (id && !json_is_object(properties))
        json_object_set_new(feature, "properties", properties = json_object());
    if (id && !json_object_get(properties, "id"))
        json_object_set(properties, "id", id);
    return features_end_feature(features, properties);
}

static Status add_any(Features *features, json_t *value)
{
    static const struct {
        const char *type, *key;
        Adder *add;
        bool is_list;
    } types[] = {
        {"FeatureCollection", "features", add_feature, true}, {"Feature", "geometry", add_any},
        {"GeometryCollection", "geometries", add_any, true},  {"Point", "coordinates", add_point},
        {"MultiPoint", "coordinates", add_point, true},       {"LineString", "coordinates", add_line},
        {"MultiLineString", "coordinates", add_line, true},   {"Polygon", "coordinates", add_polygon},
        {"MultiPolygon", "coordinates", add_polygon, true},
    };
    if (!value || json_is_null(value))
        return STATUS_OK;
    const char *type = json_string_value(json_object_get(value, "type"));
    for (int i = 0; type && i < COUNT_OF(types); i++)
        if (strcasecmp(type, types[i].type) == 0)
            return types[i].is_list ? add_each(features, value, types[i].key, types[i].add)
                                    : types[i].add(features, json_object_get(value, types[i].key));
    if (type && strcmp(type, "Topology") == 0)
        return INVALID("it is TopoJSON; convert it to GeoJSON");
    return INVALID("\"%.40s\" is not a GeoJSON type", type ? type : "");
}

static bool fits_degrees(const Array *positions)
{
    const double *position = array_data(positions);
    for (int64_t i = 0; i < positions->shape[0]; i++, position += positions->shape[1])
        if (fabs(position[0]) > 180 || fabs(position[1]) > 90)
            return false;
    return positions->shape[0] > 0;
}

/* "urn:ogc:def:crs:EPSG::28992", "EPSG:28992", an opengis.net address, or an older {"code": 28992}. Any other name is
 * left for PROJ to judge. */
static Status read_crs(const json_t *crs, Object *object)
{
    const json_t *properties = json_object_get(crs, "properties");
    const char *name = json_string_value(json_is_string(crs) ? crs : json_object_get(properties, "name"));
    name = name ? name : json_string_value(json_object_get(properties, "href"));
    long code = (long)json_integer_value(json_object_get(properties, "code"));
    if (name && strpbrk(name, "[,+"))
        return crs_set_text(object, name);
    if (name && strcasestr(name, "CRS84"))
        code = 4326;
    for (const char *epsg = name ? strcasestr(name, "EPSG") : NULL; epsg && *epsg; epsg++)
        if ((*epsg == ':' || *epsg == '/') && isdigit((uint8_t)epsg[1]))
            code = strtol(epsg + 1, NULL, 10);
    if (code > 0 && code <= INT32_MAX)
        return crs_set_epsg(object, (int)code);
    if (name && *name)
        return crs_set_text(object, name);
    return fits_degrees(object_positions(object)) ? object_set_meta(object, "lonlat", json_string("fits")) : STATUS_OK;
}

/* Python and GDAL write NaN and Infinity, which JSON lacks. They become null. */
static Status replace_non_finite(Arena *arena, const char **text, size_t *size)
{
    if (!memmem(*text, *size, "NaN", 3) && !memmem(*text, *size, "Infinity", 8))
        return STATUS_OK;
    Writer *out;
    TRY(writer_new(arena, &out));
    Cursor rest = {.at = (const uint8_t *)*text, .end = (const uint8_t *)*text + *size};
    for (bool quoted = false; cursor_left(&rest) && out->status == STATUS_OK;) {
        uint8_t byte = *rest.at;
        if (!quoted && (byte == 'N' || byte == 'I' || byte == '-') &&
            (cursor_skip(&rest, "NaN") || cursor_skip(&rest, "Infinity") || cursor_skip(&rest, "-Infinity"))) {
            writer_text(out, "null");
            continue;
        }
        size_t length = quoted && byte == '\\' && cursor_left(&rest) > 1 ? 2 : 1;
        quoted ^= byte == '"';
        writer_bytes(out, rest.at, length);
        rest.at += length;
    }
    *text = (const char *)out->data;
    *size = out->size;
    return out->status;
}

Status geojson_read(Reading *reading, Object *object)
{
    const char *text = (const char *)reading->content->data;
    size_t size = reading->content->size;
    TRY(replace_non_finite(reading->arena, &text, &size));
    json_t *root;
    TRY(json_parse_last_key_wins(text, size, &root));
    TRY(json_defer(reading->arena, root));
    Features features;
    TRY(features_begin(reading, &features));
    TRY(json_object_get(root, "features") ? add_any(&features, root) : add_feature(&features, root));
    TRY(features_finish(&features, object));
    return read_crs(json_object_get(root, "crs"), object);
}
