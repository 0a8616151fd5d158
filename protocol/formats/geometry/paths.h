/* A polyline's segments joined end to start, through the vertices that just one enters and one leaves; and the features
 * that those paths were read as. */
#pragma once

#include "protocol/object.h"

enum { NO_SEGMENT = -1 };

typedef struct {
    const Array *vertices;
    const int32_t (*segments)[2];
    int32_t *entering, *leaving; /* by vertex */
    int32_t *starts;             /* the first segment of each path */
    size_t count;
    const char *roles; /* NULL if they are all lines */
} Paths;

/* A cloud has none. */
Status paths_find(Arena *arena, const Object *object, Paths *paths);

/* The segment after this one in the path that begins at `start`, or NO_SEGMENT. */
int32_t paths_next(const Paths *paths, int32_t start, int32_t segment);

int32_t paths_first_vertex(const Paths *paths, size_t path);
bool paths_is_closed(const Paths *paths, size_t path);

/* The paths from `first` up to this make one feature: lines, or polygons with their holes. */
size_t paths_feature_end(const Paths *paths, size_t first);
