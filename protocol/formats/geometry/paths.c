#include "protocol/formats/geometry/paths.h"

#include "protocol/formats/cursor.h"
#include "protocol/formats/geometry/features.h"

#include <ctype.h>

enum { SEVERAL = -2 };

static int32_t neighbour(const Paths *paths, int32_t segment, int side)
{
    int32_t vertex = paths->segments[segment][side];
    return paths->entering[vertex] < 0 || paths->leaving[vertex] < 0 ? NO_SEGMENT
           : side                                                    ? paths->leaving[vertex]
                                                                     : paths->entering[vertex];
}

int32_t paths_next(const Paths *paths, int32_t start, int32_t segment)
{
    int32_t next = neighbour(paths, segment, 1);
    return next == start ? NO_SEGMENT : next;
}

static Status find_paths(Arena *arena, int32_t segment_count, Paths *paths)
{
    size_t vertex_count = (size_t)paths->vertices->shape[0];
    bool *taken;
    TRY(ARENA_NEW(arena, 2 * vertex_count, &paths->entering));
    TRY(ARENA_NEW(arena, (size_t)segment_count, &paths->starts));
    TRY(ARENA_ZEROED(arena, (size_t)segment_count, &taken));
    memset(paths->entering, NO_SEGMENT, 2 * vertex_count * sizeof(int32_t));
    paths->leaving = paths->entering + vertex_count;
    for (int32_t i = 0; i < segment_count; i++)
        for (int side = 0; side < 2; side++) {
            int32_t *at_vertex = &(side ? paths->entering : paths->leaving)[paths->segments[i][side]];
            *at_vertex = *at_vertex == NO_SEGMENT ? i : SEVERAL;
        }
    for (int32_t i = 0; i < segment_count; i++) {
        if (taken[i])
            continue;
        int32_t start = i;
        for (int32_t before; (before = neighbour(paths, start, 0)) != NO_SEGMENT && (start = before) != i;)
            continue;
        for (int32_t segment = start; segment != NO_SEGMENT; segment = paths_next(paths, start, segment))
            taken[segment] = true;
        paths->starts[paths->count++] = start;
    }
    return STATUS_OK;
}

bool paths_is_closed(const Paths *paths, size_t path)
{
    return neighbour(paths, paths->starts[path], 0) != NO_SEGMENT;
}

/* The remembered roles, if they still fit the paths. */
static const char *find_roles(const Object *object, const Paths *paths)
{
    const char *roles = json_string_value(object_meta(object, GEOJSON_ROLES));
    if (!roles || strlen(roles) != paths->count)
        return NULL;
    for (size_t i = 0; i < paths->count; i++) {
        bool is_closed = paths_is_closed(paths, i);
        bool may_be_hole = i > 0 && lower_case((uint8_t)roles[i - 1]) != ROLE_LINE;
        uint8_t role = lower_case((uint8_t)roles[i]);
        if (role != ROLE_LINE && !(is_closed && (role == ROLE_OUTLINE || (roles[i] == ROLE_HOLE && may_be_hole))))
            return NULL;
    }
    return roles;
}

size_t paths_feature_end(const Paths *paths, size_t first)
{
    const char *roles = paths->roles;
    size_t end = first + 1;
    while (roles && (roles[end] == ROLE_HOLE || roles[end] == toupper(roles[first])))
        end++;
    return end;
}

int32_t paths_first_vertex(const Paths *paths, size_t path)
{
    return paths->segments[paths->starts[path]][0];
}

Status paths_find(Arena *arena, const Object *object, Paths *paths)
{
    const Array *segments = object->kind == KIND_POLYLINE ? object_find(object, "segments") : NULL;
    *paths = (Paths){object_positions(object), segments ? array_data(segments) : NULL};
    TRY(find_paths(arena, segments ? (int32_t)segments->shape[0] : 0, paths));
    paths->roles = find_roles(object, paths);
    return STATUS_OK;
}
