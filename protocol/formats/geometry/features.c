#include "protocol/formats/geometry/features.h"

#include "protocol/formats/geometry/table.h"
#include "protocol/json_text.h"
#include "protocol/text_field.h"

#include <math.h>
#include <stdio.h>

/* OpenStreetMap's extracts have thousands of rare tags, and each would be a field on every vertex. */
enum { MOST_PROPERTIES = 256 };

typedef struct {
    const double (*positions)[3];
    size_t count;
} Path;

Status features_begin(Reading *reading, Features *features)
{
    *features = (Features){reading, .properties = json_array()};
    TRY(json_defer(reading->arena, features->properties));
    Writer **writers[] = {&features->vertices, &features->owners,    &features->segments,
                          &features->roles,    &features->positions, &features->path_ends};
    for (int i = 0; i < COUNT_OF(writers); i++)
        TRY(writer_new(reading->arena, writers[i]));
    return STATUS_OK;
}

Status features_add_position(Features *features, double x, double y, double z)
{
    features->lacks_heights |= isnan(z);
    features->has_heights |= !isnan(z) && z != 0;
    writer_bytes(features->positions, (double[]){x, y, z}, sizeof(double[3]));
    return features->positions->status;
}

Status features_end_path(Features *features)
{
    WRITER_PUT(features->path_ends, size_t, features->positions->size / sizeof(double[3]));
    return features->path_ends->status;
}

static Path path_at(const Features *features, size_t index)
{
    const size_t *ends = (const size_t *)features->path_ends->data;
    size_t first = index ? ends[index - 1] : 0;
    const double(*positions)[3] = (const double(*)[3])features->positions->data;
    return positions ? (Path){positions + first, ends[index] - first} : (Path){0};
}

static void add_vertex(Features *features, const double *position)
{
    writer_bytes(features->vertices, position, sizeof(double[3]));
    WRITER_PUT(features->owners, int32_t, (int32_t)json_array_size(features->properties));
}

/* A line that ends where it began ends on its first vertex. A ring always does. */
static Status add_path(Features *features, Path path, char role, bool reversed)
{
    if (path.count < 2)
        return path.count == 0 ? STATUS_OK : INVALID("a line or a ring must list two positions or more");
    const double *first = path.positions[0], *last = path.positions[path.count - 1];
    bool returns = first[0] == last[0] && first[1] == last[1] && !islessgreater(first[2], last[2]);
    size_t count = path.count - returns, base = features->vertices->size / sizeof(double[3]);
    for (size_t i = 0; i < count; i++) {
        add_vertex(features, path.positions[reversed ? (count - i) % count : i]);
        if (i + 1 < count || returns || role != ROLE_LINE)
            writer_bytes(features->segments, (int32_t[]){(int32_t)(base + i), (int32_t)(base + (i + 1) % count)},
                         sizeof(int32_t[2]));
    }
    WRITER_PUT(features->roles, char,
               (char)(features->feature_has_line && role != ROLE_HOLE ? role - 'a' + 'A' : role));
    features->feature_has_line = true;
    return STATUS_OK;
}

/* Positive if it runs counter-clockwise. */
static double twice_area(Path ring)
{
    const double(*at)[3] = ring.positions;
    double sum = 0;
    for (size_t i = 2; i < ring.count; i++)
        sum += (at[i - 1][0] - at[0][0]) * (at[i][1] - at[0][1]) - (at[i - 1][1] - at[0][1]) * (at[i][0] - at[0][0]);
    return sum;
}

/* The largest ring is the outline, wherever it is listed. It runs counter-clockwise, and the holes clockwise. */
static Status add_polygon(Features *features, size_t rings)
{
    size_t outline = 0;
    double largest = 0;
    for (size_t i = 0; i < rings; i++) {
        double area = twice_area(path_at(features, i));
        if (fabs(area) > fabs(largest))
            largest = area, outline = i;
    }
    for (size_t i = 0; i < rings; i++) {
        Path ring = path_at(features, i == 0 ? outline : i <= outline ? i - 1 : i);
        TRY(i == 0 ? add_path(features, ring, ROLE_OUTLINE, largest < 0)
                   : add_path(features, ring, ROLE_HOLE, twice_area(ring) > 0));
    }
    return STATUS_OK;
}

Status features_end_geometry(Features *features, GeometryType type)
{
    size_t paths = features->path_ends->size / sizeof(size_t);
    if (type == GEOMETRY_POLYGON)
        TRY(add_polygon(features, paths));
    for (size_t i = 0; type == GEOMETRY_LINES && i < paths; i++)
        TRY(add_path(features, path_at(features, i), ROLE_LINE, false));
    for (size_t at = 0; type == GEOMETRY_POINTS && at < features->positions->size; at += sizeof(double[3])) {
        add_vertex(features, (const double *)(features->positions->data + at));
        features->has_points = true;
    }
    features->positions->size = features->path_ends->size = 0;
    return STATUS_OK;
}

Status features_end_feature(Features *features, json_t *properties)
{
    features->feature_has_line = false;
    if (json_array_append(features->properties, properties ? properties : json_null()) != 0)
        return json_out_of_memory();
    TRY(interruption_check());
    return json_check_memory();
}

#define TYPE_BIT(type) (1u << (type))
enum {
    BOOLEANS = TYPE_BIT(JSON_TRUE) | TYPE_BIT(JSON_FALSE),
    NUMBERS = TYPE_BIT(JSON_INTEGER) | TYPE_BIT(JSON_REAL),
    NULLS = TYPE_BIT(JSON_NULL),
};

/* A property as it is turned into a field. */
typedef struct {
    const char *name;
    unsigned types; /* of its values */
    bool is_json;   /* lists, objects or a mix of types, which are kept as JSON text */
    Dictionary dictionary;
    Array field;
} Property;

static json_t *value_of(const Features *features, size_t feature, const char *name)
{
    json_t *value = json_object_get(json_array_get(features->properties, feature), name);
    return value ? value : json_null();
}

static Status allocate_field(const Features *features, int64_t count, Property *property)
{
    for (size_t i = 0; i < json_array_size(features->properties); i++)
        property->types |= TYPE_BIT(json_typeof(value_of(features, i, property->name)));
    unsigned types = property->types, given = types & ~(unsigned)NULLS;
    if (given & ~(unsigned)NUMBERS && given & ~(unsigned)BOOLEANS) {
        property->is_json = given != TYPE_BIT(JSON_STRING);
        TRY(dictionary_new(features->reading->arena, &property->dictionary));
        TRY(text_field_allocate(property->dictionary.strings, count, &property->field));
    } else {
        Dtype dtype = types == TYPE_BIT(JSON_INTEGER) ? DTYPE_I64
                      : types & ~(unsigned)BOOLEANS   ? DTYPE_F64
                                                      : DTYPE_BOOL;
        property->field = ARRAY_OF(dtype, count);
        TRY(array_allocate(&property->field));
    }
    return buffer_defer(features->reading->arena, property->field.buffer);
}

static Status store_value(const Property *property, const json_t *value, Writer *scratch, void *entry)
{
    if (property->field.dtype == DTYPE_I64) {
        *(int64_t *)entry = json_integer_value(value);
    } else if (!property->dictionary.strings) {
        dtype_store(property->field.dtype, entry, 0,
                    json_is_null(value) ? NAN : json_number_value(value) + json_is_true(value));
    } else if (json_is_null(value)) {
        *(int32_t *)entry = -1;
    } else if (!property->is_json) {
        return dictionary_index(&property->dictionary, json_string_value(value), json_string_length(value), entry);
    } else {
        scratch->size = 0;
        json_text_write(scratch, NULL, value, 0);
        TRY(scratch->status);
        return dictionary_index(&property->dictionary, (const char *)scratch->data, scratch->size, entry);
    }
    return STATUS_OK;
}

static Status add_property(const Features *features, const char *name, int number, json_t *notes, Object *object)
{
    Property property = {name};
    const int32_t *owners = (const int32_t *)features->owners->data;
    int64_t count = object_site_count(object);
    TRY(allocate_field(features, count, &property));
    size_t size = (size_t)dtype_size(property.field.dtype);
    uint8_t *entry = array_data(&property.field);
    for (int64_t i = 0; i < count; i++, entry += size)
        if (i > 0 && owners[i] == owners[i - 1])
            memcpy(entry, entry - size, size);
        else
            TRY(store_value(&property, value_of(features, (size_t)owners[i], name), features->positions, entry));

    char member[MEMBER_NAME_LIMIT];
    choose_field_name(object, "", name, strnlen(name, COLUMN_NAME_LIMIT), number, member);
    const char *type = property.is_json                                      ? "json"
                       : property.types & BOOLEANS && property.types & NULLS ? "boolean"
                                                                             : NULL;
    if (type || strcmp(member, name) != 0)
        json_object_set_new(notes, member, json_pack("{ss ss*}", "name", name, "type", type));
    TRY(interruption_check());
    return object_put(object, member, &property.field);
}

static Status add_properties(const Features *features, Object *object)
{
    const Reading *reading = features->reading;
    json_t *names = json_object(), *notes, *properties, *value;
    TRY(json_defer(reading->arena, names));
    TRY(json_defer(reading->arena, notes = json_object()));
    const char *name;
    size_t i;
    json_array_foreach (features->properties, i, properties) {
        TRY(interruption_check());
        json_object_foreach (properties, name, value)
            json_object_set_nocheck(names, name, json_null());
    }
    if (json_object_size(names) > MOST_PROPERTIES)
        warn(reading->warnings, "%s has %zu properties; the first %d were kept.", reading->name,
             json_object_size(names), MOST_PROPERTIES);
    int number = 0;
    json_object_foreach (names, name, value)
        if (++number <= MOST_PROPERTIES)
            TRY(add_property(features, name, number, notes, object));
    if (json_object_size(notes))
        TRY(object_set_meta(object, GEOJSON_PROPERTIES, json_incref(notes)));
    return json_check_memory();
}

static Status adopt_vertices(const Features *features, Object *object)
{
    Writer *vertices = features->vertices;
    bool is_flat = !features->has_heights || (features->lacks_heights && object->kind == KIND_POLYLINE);
    if (features->has_heights && features->lacks_heights)
        warn(features->reading->warnings, "%s: only some positions have a height, so %s.", features->reading->name,
             is_flat ? "it was read as 2D" : "the others are NaN");
    size_t count = vertices->size / sizeof(double[3]), width = is_flat ? 2 : 3;
    for (size_t i = 0; is_flat && i < count; i++)
        memmove(vertices->data + i * sizeof(double[2]), vertices->data + i * sizeof(double[3]), sizeof(double[2]));
    vertices->size = count * width * sizeof(double);
    return object_adopt(object, object->kind == KIND_CLOUD ? "points" : "vertices",
                        ARRAY_OF(DTYPE_F64, (int64_t)count, (int64_t)width), vertices);
}

Status features_finish(Features *features, Object *object)
{
    const Reading *reading = features->reading;
    const Writer *roles = features->roles;
    TRY(features->vertices->status);
    TRY(features->owners->status);
    TRY(roles->status);
    object->kind = features->has_points && !roles->size ? KIND_CLOUD : KIND_POLYLINE;
    TRY(adopt_vertices(features, object));
    if (object->kind == KIND_POLYLINE) {
        if (features->has_points)
            warn(reading->warnings, "%s has both lines and points; the points are vertices on no segment.",
                 reading->name);
        if (roles->size && (memchr(roles->data, ROLE_OUTLINE, roles->size) || memchr(roles->data, 'L', roles->size) ||
                            memchr(roles->data, 'O', roles->size)))
            TRY(object_set_meta(object, GEOJSON_ROLES, json_stringn((const char *)roles->data, roles->size)));
        int64_t count = (int64_t)(features->segments->size / sizeof(int32_t[2]));
        TRY(object_adopt(object, "segments", ARRAY_OF(DTYPE_I32, count, 2), features->segments));
    }
    return add_properties(features, object);
}
