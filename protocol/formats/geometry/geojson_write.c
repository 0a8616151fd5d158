#include "protocol/formats/geometry/geojson.h"
#include "protocol/formats/geometry/lost_fields.h"
#include "protocol/json_text.h"
#include "protocol/number_text.h"
#include "protocol/object_check.h"

enum { NONE = -1, SEVERAL = -2 };

/* Segments joined end to start, through the vertices that just one enters and one leaves. */
typedef struct {
    const Array *vertices;
    const int32_t (*segments)[2];
    int32_t *entering, *leaving; /* by vertex */
    int32_t *starts;             /* the first segment of each path */
    size_t count;
} Paths;

static int32_t neighbour(const Paths *paths, int32_t segment, int side)
{
    int32_t vertex = paths->segments[segment][side];
    return paths->entering[vertex] < 0 || paths->leaving[vertex] < 0 ? NONE
           : side                                                    ? paths->leaving[vertex]
                                                                     : paths->entering[vertex];
}

static int32_t next_in_path(const Paths *paths, int32_t start, int32_t segment)
{
    int32_t next = neighbour(paths, segment, 1);
    return next == start ? NONE : next;
}

static Status find_paths(Arena *arena, int32_t segment_count, Paths *paths)
{
    size_t vertex_count = (size_t)paths->vertices->shape[0];
    bool *taken;
    TRY(ARENA_NEW(arena, 2 * vertex_count, &paths->entering));
    TRY(ARENA_NEW(arena, (size_t)segment_count, &paths->starts));
    TRY(ARENA_ZEROED(arena, (size_t)segment_count, &taken));
    memset(paths->entering, NONE, 2 * vertex_count * sizeof(int32_t));
    paths->leaving = paths->entering + vertex_count;
    for (int32_t i = 0; i < segment_count; i++)
        for (int side = 0; side < 2; side++) {
            int32_t *at_vertex = &(side ? paths->entering : paths->leaving)[paths->segments[i][side]];
            *at_vertex = *at_vertex == NONE ? i : SEVERAL;
        }
    for (int32_t i = 0; i < segment_count; i++) {
        if (taken[i])
            continue;
        int32_t start = i;
        for (int32_t before; (before = neighbour(paths, start, 0)) != NONE && (start = before) != i;)
            continue;
        for (int32_t segment = start; segment != NONE; segment = next_in_path(paths, start, segment))
            taken[segment] = true;
        paths->starts[paths->count++] = start;
    }
    return STATUS_OK;
}

/* The remembered roles, if they still fit the paths. */
static const char *find_roles(const Object *object, const Paths *paths)
{
    const char *roles = json_string_value(object_meta(object, GEOJSON_ROLES));
    if (!roles || strlen(roles) != paths->count)
        return NULL;
    for (size_t i = 0; i < paths->count; i++) {
        bool is_closed = neighbour(paths, paths->starts[i], 0) != NONE;
        bool may_be_hole = i > 0 && roles[i - 1] != ROLE_LINE;
        if (roles[i] != ROLE_LINE &&
            !(is_closed && (roles[i] == ROLE_OUTLINE || (roles[i] == ROLE_HOLE && may_be_hole))))
            return NULL;
    }
    return roles;
}

static void write_position(Writer *out, const Array *vertices, int32_t vertex)
{
    for (int64_t axis = 0; axis < vertices->shape[1]; axis++) {
        writer_text(out, axis ? "," : "[");
        write_double(out, array_get(vertices, vertex * vertices->shape[1] + axis));
    }
    writer_text(out, "]");
}

static void write_path(Writer *out, const Paths *paths, int32_t start)
{
    writer_text(out, "[");
    write_position(out, paths->vertices, paths->segments[start][0]);
    for (int32_t segment = start; segment != NONE; segment = next_in_path(paths, start, segment)) {
        writer_text(out, ",");
        write_position(out, paths->vertices, paths->segments[segment][1]);
    }
    writer_text(out, "]");
}

static void write_features(Writer *out, const Paths *paths, const char *roles)
{
    for (size_t i = 0; i < paths->count;) {
        bool is_polygon = roles && roles[i] == ROLE_OUTLINE;
        writer_printf(out,
                      "%s\n{\"type\":\"Feature\",\"properties\":{},\"geometry\":{\"type\":\"%s\",\"coordinates\":%s",
                      i ? "," : "", is_polygon ? "Polygon" : "LineString", is_polygon ? "[" : "");
        write_path(out, paths, paths->starts[i++]);
        while (is_polygon && roles[i] == ROLE_HOLE) {
            writer_text(out, ",");
            write_path(out, paths, paths->starts[i++]);
        }
        writer_text(out, is_polygon ? "]}}" : "}}");
    }
}

static void write_crs(Writer *out, const Object *object)
{
    if (!object_text(object, "crs"))
        return;
    writer_text(out, "\"crs\":{\"type\":\"name\",\"properties\":{\"name\":");
    if (object_epsg(object) == 4326)
        writer_text(out, "\"urn:ogc:def:crs:OGC:1.3:CRS84\"");
    else if (object_epsg(object))
        writer_printf(out, "\"urn:ogc:def:crs:EPSG::%ld\"", object_epsg(object));
    else
        json_text_write(out, NULL, json_object_get(object->attributes, "crs"), 0);
    writer_text(out, "}},");
}

static Status write_geojson(Writing *writing, const Object *object)
{
    const Array *segments = object_find(object, "segments");
    Paths paths = {object_positions(object), array_data(segments)};
    TRY(find_paths(writing->arena, (int32_t)segments->shape[0], &paths));
    warn_of_lost_fields(writing, object, "GeoJSON", NAMES(NULL));
    writer_text(writing->out, "{\"type\":\"FeatureCollection\",");
    write_crs(writing->out, object);
    writer_text(writing->out, "\"features\":[");
    write_features(writing->out, &paths, find_roles(object, &paths));
    writer_text(writing->out, "\n]}\n");
    return STATUS_OK;
}

const Format geojson_format = {
    .names = NAMES("geojson"),
    .extensions = NAMES("geojson", "json"),
    .media_type = "application/geo+json",
    .writes = POLYLINES,
    .read = geojson_read,
    .write = write_geojson,
};
