/* CityJSON 1.1 and 2.0, as one mesh. A building's parts count as the building, and each building comes in its highest
 * level of detail, or in the one that the file option `lod` names. */
#include "protocol/formats/attributes.h"
#include "protocol/formats/crs/wkt.h"
#include "protocol/formats/cursor.h"
#include "protocol/formats/geometry/holes.h"
#include "protocol/formats/geometry/polygons.h"
#include "protocol/json_tree.h"
#include "protocol/text_field.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_GENERATIONS = 16 };

#define NO_LOD (-1.0)

typedef struct {
    Reading *reading;
    const json_t *objects, *vertices, *templates, *template_vertices;
    double scale[3], translate[3];
    double wanted_lod; /* NaN for the highest */
    json_t *lods;      /* by each building's name: the best of its own and its parts' */

    int32_t *numbers;                 /* in the mesh, from 1, of each of the file's vertices */
    Writer *positions;                /* three doubles for each vertex of the mesh */
    Writer *corners, *ends;           /* of the surface in hand, and of its rings */
    Writer *of_objects, *of_surfaces; /* an index for each polygon */
    Polygons polygons;
    Dictionary object_names, surface_names;

    const char *building; /* of the geometry in hand: */
    const json_t *semantics;
    bool is_instance;
    double placement[3][4];
} City;

static Status read_numbers(const json_t *list, size_t count, const char *what, double *numbers)
{
    for (size_t i = 0; i < count; i++) {
        if (!json_is_number(json_array_get(list, i)))
            return INVALID("%s must be a list of %zu numbers", what, count);
        numbers[i] = json_number_value(json_array_get(list, i));
    }
    return STATUS_OK;
}

/* NULL unless `index` is a place in the list. */
static json_t *entry_at(const json_t *list, const json_t *index)
{
    return json_is_integer(index) ? json_array_get(list, (size_t)json_integer_value(index)) : NULL;
}

static Status read_vertex(const City *city, const json_t *index, double position[3])
{
    const json_t *list = city->is_instance ? city->template_vertices : city->vertices, *vertex = entry_at(list, index);
    if (!vertex)
        return INVALID("a ring must list indices of the %zu vertices, nested as deep as its geometry's type says",
                       json_array_size(list));
    double given[3];
    TRY(read_numbers(vertex, 3, "a vertex", given));
    for (int axis = 0; axis < 3; axis++) {
        const double *row = city->placement[axis];
        position[axis] = city->is_instance ? row[0] * given[0] + row[1] * given[1] + row[2] * given[2] + row[3]
                                           : given[axis] * city->scale[axis] + city->translate[axis];
    }
    return STATUS_OK;
}

/* Only the vertices that are used come into the mesh. */
static Status add_corner(City *city, const json_t *index)
{
    double position[3];
    TRY(read_vertex(city, index, position));
    int32_t own = 0, *number = city->is_instance ? &own : &city->numbers[json_integer_value(index)];
    if (!*number) {
        if (city->positions->size / sizeof position >= INT32_MAX)
            return FAIL(STATUS_RESOURCE_EXHAUSTED, "it has more than %d vertices; split it", INT32_MAX);
        writer_bytes(city->positions, position, sizeof position);
        *number = (int32_t)(city->positions->size / sizeof position);
    }
    WRITER_PUT(city->corners, int32_t, *number - 1);
    TRY(city->positions->status);
    return city->corners->status;
}

static Status add_surface(City *city, const json_t *rings, const json_t *semantic)
{
    city->corners->size = city->ends->size = 0;
    for (size_t ring = 0; ring < json_array_size(rings); ring++) {
        const json_t *indices = json_array_get(rings, ring);
        if (!json_is_array(indices))
            return INVALID("a surface must be a list of rings, nested as deep as its geometry's type says");
        if (json_array_size(indices) < 3 && ring == 0)
            return STATUS_OK;
        if (json_array_size(indices) < 3)
            continue;
        for (size_t i = 0; i < json_array_size(indices); i++)
            TRY(add_corner(city, json_array_get(indices, i)));
        WRITER_PUT(city->ends, size_t, city->corners->size / sizeof(int32_t));
    }
    TRY(city->ends->status);
    if (city->ends->size == 0)
        return STATUS_OK;
    TRY(holes_bridge((const double(*)[3])city->positions->data, (const size_t *)city->ends->data,
                     city->ends->size / sizeof(size_t), city->corners));
    for (size_t i = 0; i < city->corners->size / sizeof(int32_t); i++)
        polygons_add_corner(&city->polygons, ((const int32_t *)city->corners->data)[i]);
    polygons_close(&city->polygons);

    int32_t object, surface = -1;
    const json_t *type = json_object_get(entry_at(city->semantics, semantic), "type");
    TRY(dictionary_index(&city->object_names, city->building, strlen(city->building), &object));
    if (json_is_string(type))
        TRY(dictionary_index(&city->surface_names, json_string_value(type), json_string_length(type), &surface));
    WRITER_PUT(city->of_objects, int32_t, object);
    WRITER_PUT(city->of_surfaces, int32_t, surface);
    TRY(city->polygons.triangles->status);
    return interruption_check();
}

/* The surfaces lie `depth` lists down, and so do their semantics' `values`. */
static Status add_surfaces(City *city, const json_t *boundaries, const json_t *values, int depth)
{
    if (!json_is_array(boundaries))
        return INVALID("its \"boundaries\" must be lists, nested as deep as the geometry's type says");
    if (depth == 0)
        return add_surface(city, boundaries, values);
    for (size_t i = 0; i < json_array_size(boundaries); i++)
        TRY(add_surfaces(city, json_array_get(boundaries, i), json_array_get(values, i), depth - 1));
    return STATUS_OK;
}

static bool has_type(const json_t *thing, const char *type)
{
    const char *own = json_string_value(json_object_get(thing, "type"));
    return own && strcmp(own, type) == 0;
}

/* The geometry itself, or an instance's template. */
static const json_t *shape_of(const City *city, const json_t *geometry)
{
    return has_type(geometry, "GeometryInstance") ? entry_at(city->templates, json_object_get(geometry, "template"))
                                                  : geometry;
}

/* 0 for points and lines. */
static int surface_depth(const json_t *shape)
{
    return has_type(shape, "MultiSurface") || has_type(shape, "CompositeSurface") ? 1
           : has_type(shape, "Solid")                                             ? 2
           : has_type(shape, "MultiSolid") || has_type(shape, "CompositeSolid")   ? 3
                                                                                  : 0;
}

/* Text such as "2.2", or in older files a number. */
static double lod_of(const json_t *shape)
{
    const json_t *lod = json_object_get(shape, "lod");
    double number = json_is_string(lod) ? strtod(json_string_value(lod), NULL) : json_number_value(lod);
    return number >= 0 && number < 10 ? number : 0;
}

static Status place_instance(City *city, const json_t *geometry)
{
    double matrix[16], origin[3];
    TRY(read_numbers(json_object_get(geometry, "transformationMatrix"), 16, "a \"transformationMatrix\"", matrix));
    TRY(read_vertex(city, json_array_get(json_object_get(geometry, "boundaries"), 0), origin));
    memcpy(city->placement, matrix, sizeof city->placement);
    for (int axis = 0; axis < 3; axis++)
        city->placement[axis][3] += origin[axis];
    city->is_instance = true;
    return STATUS_OK;
}

/* The highest of an object's that may be taken. A whole number such as 2 stands for any of 2.0 to 2.3. */
static double best_lod(const City *city, const json_t *object)
{
    const json_t *geometries = json_object_get(object, "geometry");
    double best = NO_LOD, wanted = city->wanted_lod;
    for (size_t i = 0; i < json_array_size(geometries); i++) {
        const json_t *shape = shape_of(city, json_array_get(geometries, i));
        double lod = lod_of(shape);
        if (surface_depth(shape) && (isnan(wanted) || lod == wanted || floor(lod) == wanted))
            best = fmax(best, lod);
    }
    return best;
}

static bool is_part(const json_t *object)
{
    return has_type(object, "BuildingPart") || has_type(object, "BridgePart") || has_type(object, "TunnelPart");
}

/* An object with less detail than its building is left out, unless it is a part that nothing else shows. */
static double lod_to_take(const City *city, const json_t *object)
{
    double own = best_lod(city, object), best = json_number_value(json_object_get(city->lods, city->building));
    if (own >= best)
        return own;
    return is_part(object) && best_lod(city, json_object_get(city->objects, city->building)) < best ? own : NO_LOD;
}

static Status add_geometries(City *city, const json_t *object)
{
    const json_t *geometries = json_object_get(object, "geometry");
    double lod = lod_to_take(city, object);
    for (size_t i = 0; i < json_array_size(geometries); i++) {
        const json_t *geometry = json_array_get(geometries, i), *shape = shape_of(city, geometry);
        if (!shape)
            return INVALID("its \"template\" is none of the file's %zu", json_array_size(city->templates));
        if (!surface_depth(shape) || lod_of(shape) != lod)
            continue;
        city->is_instance = false;
        if (shape != geometry)
            TRY(place_instance(city, geometry));
        const json_t *semantics = json_object_get(shape, "semantics");
        city->semantics = json_object_get(semantics, "surfaces");
        TRY(add_surfaces(city, json_object_get(shape, "boundaries"), json_object_get(semantics, "values"),
                         surface_depth(shape)));
    }
    return STATUS_OK;
}

/* The name of the outermost object that this one is a part of. A group's members stay apart. */
static const char *building_of(const City *city, const char *name)
{
    for (int generation = 0; generation < MOST_GENERATIONS; generation++) {
        const json_t *parents = json_object_get(json_object_get(city->objects, name), "parents");
        const char *parent = json_string_value(json_array_get(parents, 0));
        if (!parent || has_type(json_object_get(city->objects, parent), "CityObjectGroup"))
            break;
        name = parent;
    }
    return name;
}

/* A finely modelled chimney or balcony does not raise its building's. */
static Status choose_lods(City *city)
{
    const char *name;
    json_t *object;
    double wanted = city->wanted_lod, lowest = INFINITY, highest = 0;
    json_object_foreach ((json_t *)city->objects, name, object) {
        const json_t *geometries = json_object_get(object, "geometry");
        const char *building = building_of(city, name);
        double own = best_lod(city, object), taken = building == name || is_part(object) ? own : fmin(own, 0);
        for (size_t i = 0; i < json_array_size(geometries); i++) {
            const json_t *shape = shape_of(city, json_array_get(geometries, i)),
                         *best = json_object_get(city->lods, building);
            if (!surface_depth(shape))
                continue;
            lowest = fmin(lowest, lod_of(shape));
            highest = fmax(highest, lod_of(shape));
            if (!best || taken > json_number_value(best))
                json_object_set_new_nocheck(city->lods, building, json_real(taken));
        }
        TRY(interruption_check());
    }
    TRY(json_check_memory());
    size_t lacking = 0;
    json_object_foreach (city->lods, name, object)
        lacking += json_number_value(object) == NO_LOD;
    if (json_object_size(city->lods) == 0)
        return INVALID("none of its city objects has surfaces");
    if (lacking == json_object_size(city->lods))
        return INVALID_FIELD("lod", "is %g, which no city object has; theirs run from %g to %g", wanted, lowest,
                             highest);
    if (lacking)
        warn(city->reading->warnings, "%s: %zu city objects have no LoD %g, and were left out.", city->reading->name,
             lacking, wanted);
    return STATUS_OK;
}

static Status open_city(const json_t *root, City *city)
{
    Arena *arena = city->reading->arena;
    const json_t *transform = json_object_get(root, "transform"),
                 *templates = json_object_get(root, "geometry-templates");
    city->objects = json_object_get(root, "CityObjects");
    city->vertices = json_object_get(root, "vertices");
    city->templates = json_object_get(templates, "templates");
    city->template_vertices = json_object_get(templates, "vertices-templates");
    if (!json_is_object(city->objects) || !json_is_array(city->vertices))
        return INVALID("CityJSON must have the object \"CityObjects\" and the list \"vertices\"");
    if (transform) {
        TRY(read_numbers(json_object_get(transform, "scale"), 3, "the transform's \"scale\"", city->scale));
        TRY(read_numbers(json_object_get(transform, "translate"), 3, "the transform's \"translate\"", city->translate));
    }
    Writer **writers[] = {&city->positions, &city->corners, &city->ends, &city->of_objects, &city->of_surfaces};
    for (int i = 0; i < COUNT_OF(writers); i++)
        TRY(writer_new(arena, writers[i]));
    TRY(ARENA_ZEROED(arena, json_array_size(city->vertices), &city->numbers));
    TRY(json_defer(arena, city->lods = json_object()));
    TRY(dictionary_new(arena, &city->object_names));
    TRY(dictionary_new(arena, &city->surface_names));
    return polygons_begin(arena, &city->polygons);
}

/* "https://www.opengis.net/def/crs/EPSG/0/7415", or in older files "urn:ogc:def:crs:EPSG::7415". */
static Status read_crs(const json_t *root, Object *mesh)
{
    const char *name = json_string_value(json_object_get(json_object_get(root, "metadata"), "referenceSystem"));
    if (!name || !*name)
        return STATUS_OK;
    const char *digits = name + strlen(name);
    while (digits > name && digits[-1] >= '0' && digits[-1] <= '9')
        digits--;
    bool is_code = strstr(name, "EPSG") && !strpbrk(name, "[,+") && *digits && strlen(digits) < 8;
    return is_code ? crs_set_epsg(mesh, (int)strtol(digits, NULL, 10)) : crs_set_text(mesh, name);
}

static Status finish_mesh(City *city, Object *mesh)
{
    int64_t vertices = (int64_t)(city->positions->size / sizeof(double[3]));
    Array of_polygons = ARRAY_OF(DTYPE_I32, (int64_t)(city->of_objects->size / sizeof(int32_t)));
    TRY(object_adopt(mesh, "vertices", ARRAY_OF(DTYPE_F64, vertices, 3), city->positions));
    TRY(object_adopt(mesh, "face_object", of_polygons, city->of_objects));
    TRY(object_adopt(mesh, "face_surface", of_polygons, city->of_surfaces));
    TRY(object_set_attribute(mesh, "object_names", json_incref(city->object_names.strings)));
    TRY(object_set_attribute(mesh, "surface_names", json_incref(city->surface_names.strings)));
    TRY_FIELD("vertices", array_require_finite(object_find(mesh, "vertices")));
    return polygons_finish(city->reading, &city->polygons, mesh);
}

static Status read_cityjson(Reading *reading, Object *mesh)
{
    json_t *root, *object;
    TRY(json_parse_last_key_wins(reading->content->data, reading->content->size, &root));
    TRY(json_defer(reading->arena, root));
    City city = {reading, .scale = {1, 1, 1}, .wanted_lod = reading->lod ? *reading->lod : NAN};
    reading->lod = NULL;
    TRY(open_city(root, &city));
    TRY(choose_lods(&city));
    const char *name;
    json_object_foreach ((json_t *)city.objects, name, object) {
        city.building = building_of(&city, name);
        Status status = add_geometries(&city, object);
        if (status != STATUS_OK) {
            error_prefix("the city object \"%.60s\"", name);
            return status;
        }
    }
    TRY(finish_mesh(&city, mesh));
    return read_crs(root, mesh);
}

static bool recognize_cityjson(const Reading *reading)
{
    const Buffer *content = reading->content;
    return has_extension(reading->name, "cityjson") || (memmem(content->data, content->size, "\"CityObjects\"", 13) &&
                                                        memmem(content->data, content->size, "\"CityJSON\"", 10));
}

const Format cityjson_format = {
    .extensions = NAMES("cityjson", "json"),
    .recognize = recognize_cityjson,
    .read = read_cityjson,
};
