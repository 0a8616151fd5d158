/* What is drawn flat: a raster, a slice of a volume, or a weather's days and hours. */
#pragma once

#include "daemon/engine/job.h"
#include "daemon/methods/picture/paint.h"
#include "kernels/math/vec3.h"

typedef struct {
    int64_t size[2]; /* across and down */
    bool reversed[2];
    double aspect; /* its height over its width */
    char note[64];
} Map;

/* Afterwards the paint has one entry for each of the map's cells. A volume is cut across `forward`. */
Status map_open(Arena *arena, const Object *object, DVec3 forward, Paint *paint, Map *map);

Status map_draw(Job *job, const Map *map, const Paint *paint, Canvas *canvas, Area area);
