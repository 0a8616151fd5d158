#include "protocol/formats/geometry/geojson.h"
#include "protocol/message.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

typedef struct {
    Writer *vertices, *points; /* three doubles each */
    Writer *segments, *roles;
    bool has_heights, lacks_heights;
} Shapes;

static Status read_position(Shapes *shapes, const json_t *list, double position[3])
{
    const json_t *height = json_array_get(list, 2);
    if (!json_is_number(json_array_get(list, 0)) || !json_is_number(json_array_get(list, 1)) ||
        (height && !json_is_number(height) && !json_is_null(height)))
        return INVALID("a position must be two or three numbers, nested as deep as its geometry's type says");
    for (size_t axis = 0; axis < 3; axis++)
        position[axis] = json_number_value(json_array_get(list, axis));
    shapes->has_heights |= position[2] != 0;
    shapes->lacks_heights |= !json_is_number(height);
    return STATUS_OK;
}

static Status add_point(Shapes *shapes, const json_t *list)
{
    double position[3];
    TRY(read_position(shapes, list, position));
    writer_bytes(shapes->points, position, sizeof position);
    return STATUS_OK;
}

/* A line that ends where it began ends on its first vertex. A ring always does. */
static Status add_path(Shapes *shapes, const json_t *positions, char role, bool reversed)
{
    size_t count = json_array_size(positions);
    if (count < 2)
        return json_is_array(positions) && count == 0 ? STATUS_OK
                                                      : INVALID("a line or a ring must list two positions or more");
    double first[3], last[3];
    TRY(read_position(shapes, json_array_get(positions, 0), first));
    TRY(read_position(shapes, json_array_get(positions, count - 1), last));
    bool returns = first[0] == last[0] && first[1] == last[1] && first[2] == last[2];
    count -= returns;
    size_t base = shapes->vertices->size / sizeof first;
    for (size_t i = 0; i < count; i++) {
        TRY(read_position(shapes, json_array_get(positions, reversed ? (count - i) % count : i), last));
        writer_bytes(shapes->vertices, last, sizeof last);
        if (i + 1 < count || returns || role != ROLE_LINE)
            writer_bytes(shapes->segments, (int32_t[]){(int32_t)(base + i), (int32_t)(base + (i + 1) % count)},
                         sizeof(int32_t[2]));
    }
    writer_bytes(shapes->roles, &role, 1);
    return STATUS_OK;
}

static Status add_line(Shapes *shapes, const json_t *positions)
{
    return add_path(shapes, positions, ROLE_LINE, false);
}

static double from_first(const json_t *ring, size_t position, size_t axis)
{
    return json_number_value(json_array_get(json_array_get(ring, position), axis)) -
           json_number_value(json_array_get(json_array_get(ring, 0), axis));
}

/* Positive if it runs counter-clockwise. */
static double twice_area(const json_t *ring)
{
    double sum = 0;
    for (size_t i = 2; i < json_array_size(ring); i++)
        sum +=
            from_first(ring, i - 1, 0) * from_first(ring, i, 1) - from_first(ring, i - 1, 1) * from_first(ring, i, 0);
    return sum;
}

/* The largest ring is the outline, wherever it is listed. It runs counter-clockwise, and the holes clockwise. */
static Status add_polygon(Shapes *shapes, const json_t *rings)
{
    if (!json_is_array(rings))
        return INVALID("a polygon must be a list of rings");
    const json_t *outline = NULL, *ring;
    double largest = -1;
    size_t i;
    json_array_foreach (rings, i, ring)
        if (fabs(twice_area(ring)) > largest) {
            largest = fabs(twice_area(ring));
            outline = ring;
        }
    if (outline)
        TRY(add_path(shapes, outline, ROLE_OUTLINE, twice_area(outline) < 0));
    json_array_foreach (rings, i, ring)
        if (ring != outline)
            TRY(add_path(shapes, ring, ROLE_HOLE, twice_area(ring) > 0));
    return STATUS_OK;
}

typedef Status Adder(Shapes *shapes, const json_t *value);

static Status add_each(Shapes *shapes, const json_t *parent, const char *key, Adder *add)
{
    const json_t *list = json_object_get(parent, key);
    if (!json_is_array(list))
        return INVALID("\"%s\" must be a list", key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        Status status = add(shapes, json_array_get(list, i));
        if (status != STATUS_OK) {
            error_prefix("%s[%zu]", key, i);
            return status;
        }
    }
    return STATUS_OK;
}

static Status add_any(Shapes *shapes, const json_t *value)
{
    static const struct {
        const char *type, *key;
        Adder *add;
        bool is_list;
    } types[] = {
        {"FeatureCollection", "features", add_any, true},    {"Feature", "geometry", add_any},
        {"GeometryCollection", "geometries", add_any, true}, {"Point", "coordinates", add_point},
        {"MultiPoint", "coordinates", add_point, true},      {"LineString", "coordinates", add_line},
        {"MultiLineString", "coordinates", add_line, true},  {"Polygon", "coordinates", add_polygon},
        {"MultiPolygon", "coordinates", add_polygon, true},
    };
    if (!value || json_is_null(value))
        return STATUS_OK;
    const char *type = json_string_value(json_object_get(value, "type"));
    for (int i = 0; type && i < COUNT_OF(types); i++)
        if (strcasecmp(type, types[i].type) == 0)
            return types[i].is_list ? add_each(shapes, value, types[i].key, types[i].add)
                                    : types[i].add(shapes, json_object_get(value, types[i].key));
    if (type && strcmp(type, "Topology") == 0)
        return INVALID("it is TopoJSON; convert it to GeoJSON");
    return INVALID("\"%.40s\" is not a GeoJSON type", type ? type : "");
}

/* "urn:ogc:def:crs:EPSG::28992", "EPSG:28992", an opengis.net address, or an older {"code": 28992}. */
static void read_crs(Reading *reading, const json_t *crs, Object *object)
{
    const json_t *properties = json_object_get(crs, "properties");
    const char *name = json_string_value(json_object_get(properties, "name"));
    long code = (long)json_integer_value(json_object_get(properties, "code"));
    if (name && strchr(name, '[')) {
        json_object_set(object->attributes, "crs", json_object_get(properties, "name"));
        return;
    }
    if (name && strcasestr(name, "CRS84"))
        code = 4326;
    for (const char *epsg = name ? strcasestr(name, "EPSG") : NULL; epsg && *epsg && *epsg != ',' && *epsg != '+';
         epsg++)
        if ((*epsg == ':' || *epsg == '/') && isdigit((uint8_t)epsg[1]))
            code = strtol(epsg + 1, NULL, 10);
    if (code > 0)
        json_object_set_new(object->attributes, "crs", json_sprintf("EPSG:%ld", code));
    else if (json_is_object(crs))
        warn(reading->warnings, "%s names its crs by no EPSG code, so it was left out.", reading->name);
}

static Status adopt_positions(const Shapes *shapes, Writer *positions, const char *name, Object *object)
{
    TRY(positions->status);
    size_t count = positions->size / sizeof(double[3]), width = shapes->has_heights ? 3 : 2;
    for (size_t i = 0; width == 2 && i < count; i++)
        memmove(positions->data + i * sizeof(double[2]), positions->data + i * sizeof(double[3]), sizeof(double[2]));
    positions->size = count * width * sizeof(double);
    return object_adopt(object, name, ARRAY_OF(DTYPE_F64, (int64_t)count, (int64_t)width), positions);
}

static Status build(Reading *reading, const json_t *root, Object *object)
{
    Shapes shapes = {0};
    TRY(writer_new(reading->arena, &shapes.vertices));
    TRY(writer_new(reading->arena, &shapes.points));
    TRY(writer_new(reading->arena, &shapes.segments));
    TRY(writer_new(reading->arena, &shapes.roles));
    TRY(add_any(&shapes, root));
    TRY(shapes.vertices->status);
    TRY(shapes.points->status);
    TRY(shapes.roles->status);
    read_crs(reading, json_object_get(root, "crs"), object);
    if (shapes.has_heights && shapes.lacks_heights)
        warn(reading->warnings, "%s: only some positions have a height; the others got 0.", reading->name);
    object->kind = shapes.points->size && !shapes.vertices->size ? KIND_CLOUD : KIND_POLYLINE;
    if (object->kind == KIND_CLOUD)
        return adopt_positions(&shapes, shapes.points, "points", object);
    if (shapes.points->size)
        warn(reading->warnings, "%s has both lines and points; the points were left out.", reading->name);
    if (shapes.roles->size && memchr(shapes.roles->data, ROLE_OUTLINE, shapes.roles->size))
        TRY(object_set_meta(object, GEOJSON_ROLES, json_stringn((const char *)shapes.roles->data, shapes.roles->size)));
    TRY(adopt_positions(&shapes, shapes.vertices, "vertices", object));
    return object_adopt(object, "segments",
                        ARRAY_OF(DTYPE_I32, (int64_t)(shapes.segments->size / sizeof(int32_t[2])), 2), shapes.segments);
}

Status geojson_read(Reading *reading, Object *object)
{
    json_t *root;
    TRY(json_parse(reading->content->data, reading->content->size, &root));
    Status status = build(reading, root, object);
    json_decref(root);
    return status;
}
