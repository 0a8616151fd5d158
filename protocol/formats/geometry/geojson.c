/* GeoJSON (RFC 7946, and the `crs` member of its 2008 form). */
#include "protocol/formats/crs/wkt.h"
#include "protocol/formats/cursor.h"
#include "protocol/formats/encoding.h"
#include "protocol/formats/geometry/features.h"
#include "protocol/formats/geometry/paths.h"
#include "protocol/formats/geometry/table.h"
#include "protocol/json_text.h"
#include "protocol/json_tree.h"
#include "protocol/number_text.h"
#include "protocol/object_check.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

/* ---- Reading ---- */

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

static Status geojson_read(Reading *reading, Object *object)
{
    TRY(recode_windows_1252(reading->arena, &reading->content));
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

/* ---- Writing ---- */

static void write_position(Writer *out, const Array *vertices, int32_t vertex)
{
    for (int64_t axis = 0; axis < vertices->shape[1]; axis++) {
        double value = array_get(vertices, vertex * vertices->shape[1] + axis);
        if (!isfinite(value)) /* a point's height */
            break;
        writer_text(out, axis ? "," : "[");
        write_double(out, value);
    }
    writer_text(out, "]");
}

static void write_path(Writer *out, const Paths *paths, int32_t start)
{
    writer_text(out, "[");
    write_position(out, paths->vertices, paths->segments[start][0]);
    for (int32_t segment = start; segment != NO_SEGMENT; segment = paths_next(paths, start, segment)) {
        writer_text(out, ",");
        write_position(out, paths->vertices, paths->segments[segment][1]);
    }
    writer_text(out, "]");
}

static void write_shapes(Writer *out, const Paths *paths, size_t first, size_t end)
{
    const char *roles = paths->roles;
    bool is_polygon = roles && lower_case((uint8_t)roles[first]) == ROLE_OUTLINE, is_multiple = false;
    for (size_t i = first + 1; roles && i < end; i++)
        is_multiple |= roles[i] != ROLE_HOLE;
    int depth = is_multiple + is_polygon;
    writer_printf(out, "{\"type\":\"%s%s\",\"coordinates\":%.*s", is_multiple ? "Multi" : "",
                  is_polygon ? "Polygon" : "LineString", depth, "[[");
    for (size_t i = first; i < end; i++) {
        writer_text(out, i == first ? "" : is_polygon && roles[i] != ROLE_HOLE ? "],[" : ",");
        write_path(out, paths, paths->starts[i]);
    }
    writer_printf(out, "%.*s}", depth, "]]");
}

static void write_point(Writer *out, const Array *points, int32_t point)
{
    bool is_placed = true;
    for (int64_t axis = 0; axis < 2; axis++)
        is_placed &= isfinite(array_get(points, point * points->shape[1] + axis)) != 0;
    writer_text(out, is_placed ? "{\"type\":\"Point\",\"coordinates\":" : "null");
    if (is_placed) {
        write_position(out, points, point);
        writer_text(out, "}");
    }
}

static bool has_one_value(const Paths *paths, const Column *column, int32_t start, const void *value)
{
    for (int32_t segment = start; segment != NO_SEGMENT; segment = paths_next(paths, start, segment))
        for (int side = 0; side < 2; side++)
            if (memcmp(column_at(column, paths->segments[segment][side]), value, (size_t)dtype_size(column->held)) != 0)
                return false;
    return true;
}

/* A field is a property if it has one value along each feature. Other columns lose their `data`. */
static void choose_properties(const Writing *writing, const Paths *paths, const Table *table)
{
    for (Column *column = table->columns; column < table_end(table); column++) {
        bool is_position = column - table->columns < table->columns[0].channels, fits = !is_position;
        for (size_t first = 0, end; fits && first < paths->count && !is_interrupted(interruption_watched);
             first = end) {
            end = paths_feature_end(paths, first);
            for (size_t i = first; fits && i < end; i++)
                fits =
                    has_one_value(paths, column, paths->starts[i], column_at(column, paths_first_vertex(paths, first)));
        }
        if (!fits && !is_position)
            warn(writing->warnings, "GeoJSON has no place for %s, which varies along a line; csv keeps it.",
                 column->member);
        column->data = fits ? column->data : NULL;
    }
}

static void write_value(Writer *out, const Column *column, const char *type, int32_t vertex)
{
    double number = column_get(column, vertex);
    const json_t *text = column->strings ? json_array_get(column->strings, (size_t)(int64_t)number) : NULL;
    json_t *parsed = NULL;
    if (text && type && strcmp(type, "json") == 0)
        json_parse(json_string_value(text), json_string_length(text), &parsed);
    if (text)
        json_text_write(out, NULL, parsed ? parsed : text, 0);
    else if (column->strings || !isfinite(number))
        writer_text(out, "null");
    else if (column->held == DTYPE_BOOL || (type && strcmp(type, "boolean") == 0))
        writer_text(out, number != 0 ? "true" : "false");
    else
        json_text_write_number(out, column->held, column_at(column, vertex), 0);
    json_decref(parsed);
}

/* Up to its geometry, with the properties of one of its vertices. */
static void begin_feature(Writer *out, const Object *object, const Table *table, int32_t vertex)
{
    const json_t *notes = object_meta(object, GEOJSON_PROPERTIES);
    writer_text(out, out->size && out->data[out->size - 1] == '}' ? ",\n" : "\n");
    writer_text(out, "{\"type\":\"Feature\",\"properties\":{");
    const char *comma = "";
    for (const Column *column = table->columns; column < table_end(table); column++) {
        if (!column->data)
            continue;
        const json_t *note = json_object_get(notes, column->member);
        const char *original = json_string_value(json_object_get(note, "name"));
        writer_text(out, comma);
        json_text_write_key(out, original ? original : column->channels > 1 ? column->name : column->member, 0);
        write_value(out, column, json_string_value(json_object_get(note, "type")), vertex);
        comma = ",";
    }
    writer_text(out, "},\"geometry\":");
}

static void write_features(Writer *out, const Object *object, const Paths *paths, const Table *table)
{
    for (size_t first = 0, end; first < paths->count && out->status == STATUS_OK; first = end) {
        begin_feature(out, object, table, paths_first_vertex(paths, first));
        write_shapes(out, paths, first, end = paths_feature_end(paths, first));
        writer_text(out, "}");
    }
    for (int32_t vertex = 0; vertex < table->rows && out->status == STATUS_OK; vertex++)
        if (paths->entering[vertex] == NO_SEGMENT && paths->leaving[vertex] == NO_SEGMENT) {
            begin_feature(out, object, table, vertex);
            write_point(out, paths->vertices, vertex);
            writer_text(out, "}");
        }
}

static void write_crs(Writer *out, const Object *object)
{
    if (!object_text(object, "crs"))
        return;
    writer_text(out, "\"crs\":{\"type\":\"name\",\"properties\":{\"name\":");
    long code = strchr(object_text(object, "crs"), '+') ? 0 : object_epsg(object);
    if (code == 4326)
        writer_text(out, "\"urn:ogc:def:crs:OGC:1.3:CRS84\"");
    else if (code)
        writer_printf(out, "\"urn:ogc:def:crs:EPSG::%ld\"", code);
    else
        json_text_write(out, NULL, json_object_get(object->attributes, "crs"), 0);
    writer_text(out, "}},");
}

/* A table's polygons, as a polyline. Each has as many rows as the others. */
static Status find_zones(Arena *arena, const Object *table, Paths *paths, int64_t *rows_each)
{
    const Array *vertices = object_find(table, ZONE_VERTICES), *segments = object_find(table, ZONE_SEGMENTS);
    if (!vertices || !segments)
        return INVALID("GeoJSON needs polygons, and this table's zones were none; choose csv");
    Object *polygons;
    TRY(object_new_in(arena, KIND_TABLE, &polygons));
    TRY(object_copy_attributes(polygons, table));
    polygons->kind = KIND_POLYLINE;
    TRY(object_put(polygons, "vertices", vertices));
    TRY(object_put(polygons, "segments", segments));
    TRY(object_check(polygons, POLYLINES));
    TRY(paths_find(arena, polygons, paths));
    int64_t count = 0, rows = table_row_count(table);
    for (size_t path = 0; path < paths->count; path = paths_feature_end(paths, path))
        count++;
    if (count == 0 || rows % count != 0)
        return INVALID("this table's %lld rows no longer fit its %lld polygons; choose csv", (long long)rows,
                       (long long)count);
    *rows_each = rows / count;
    return STATUS_OK;
}

static void write_zones(Writer *out, const Object *object, const Paths *paths, const Table *table, int64_t rows_each)
{
    size_t first = 0;
    for (int32_t row = 0; row < table->rows && out->status == STATUS_OK; row++) {
        size_t end = paths_feature_end(paths, first);
        begin_feature(out, object, table, row);
        write_shapes(out, paths, first, end);
        writer_text(out, "}");
        first = (row + 1) % rows_each ? first : end;
    }
}

static Status write_geojson(Writing *writing, const Object *object)
{
    bool is_table = object->kind == KIND_TABLE;
    Paths paths;
    int64_t rows_each = 1;
    TRY(is_table ? find_zones(writing->arena, object, &paths, &rows_each) : paths_find(writing->arena, object, &paths));
    Table table = {.arena = writing->arena};
    TRY(table_of_sites(&table, object, false));
    if (!is_table)
        choose_properties(writing, &paths, &table);
    writer_text(writing->out, "{\"type\":\"FeatureCollection\",");
    write_crs(writing->out, object);
    writer_text(writing->out, "\"features\":[");
    if (is_table)
        write_zones(writing->out, object, &paths, &table, rows_each);
    else
        write_features(writing->out, object, &paths, &table);
    writer_text(writing->out, "\n]}\n");
    return STATUS_OK;
}

const Format geojson_format = {
    .names = NAMES("geojson"),
    .extensions = NAMES("geojson", "json"),
    .media_type = "application/geo+json",
    .writes = POLYLINES | CLOUDS | TABLES,
    .holds_text = true,
    .read = geojson_read,
    .write = write_geojson,
};
