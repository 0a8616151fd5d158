/* Collects a mesh's polygons as triangles. A polygon of n corners becomes n − 2 of them: a fan from its first corner,
 * or, where that would cover ground outside it, ears. */
#pragma once

#include "protocol/formats/cursor.h"
#include "protocol/formats/format.h"

typedef struct {
    Writer *triangles;
    Writer *others;    /* where the polygons that are no triangles begin, and their corner counts */
    Writer *texcoords; /* two doubles for each corner of each polygon, or none at all; the reader fills it */
    int32_t first, previous;
    int64_t corners; /* of the open polygon */
} Polygons;

/* Empties them, or makes them if they are {0}. */
Status polygons_begin(Arena *arena, Polygons *polygons);

static inline void polygons_add_triangle(Polygons *polygons, int32_t a, int32_t b, int32_t c)
{
    int32_t corners[3] = {a, b, c};
    writer_bytes(polygons->triangles, corners, sizeof corners);
}

static inline void polygons_add_corner(Polygons *polygons, int32_t vertex)
{
    if (polygons->corners == 0)
        polygons->first = vertex;
    else if (polygons->corners >= 2)
        polygons_add_triangle(polygons, polygons->first, polygons->previous, vertex);
    polygons->previous = vertex;
    polygons->corners++;
}

static inline int64_t polygons_triangle_count(const Polygons *polygons)
{
    return (int64_t)(polygons->triangles->size / sizeof(int32_t[3]));
}

void polygons_close(Polygons *polygons);

/* Neither may have an open polygon. */
Status polygons_append(Polygons *polygons, const Polygons *more);

/* Reads `count` rows of a text on all cores, and while it arrives. `task` reads one, which may add a polygon. */
typedef Status PolygonTask(const void *context, Cursor *text, int64_t row, Polygons *polygons);
Status polygons_read_rows(const Reading *reading, Cursor *text, int64_t count, PolygonTask *task, const void *context,
                          Polygons *polygons);

/* Gives the object its `faces`, and `face_texcoord` [F, 6] if there are any. It has its `vertices`, which every corner
 * is one of, and any `face_` fields, with one entry per polygon. */
Status polygons_finish(Reading *reading, Polygons *polygons, Object *object);
