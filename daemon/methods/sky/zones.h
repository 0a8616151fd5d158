/* Which sites lie in which zone, on the host. */
#pragma once

#include "protocol/formats/geometry/paths.h"

/* Takes `count` sites in a row, which in a raster share a row of cells. A zone's calls come from one thread, in order.
 */
typedef void ZoneVisit(void *context, int64_t zone, int64_t first_site, int64_t count);

typedef struct {
    int64_t count;
    uint32_t *examples; /* for each zone: a vertex of its polygons, or a site that has its value */

    Paths paths;         /* for polygons: */
    size_t *first_paths; /* of each zone, and then their end */
    size_t most_edges;   /* of any zone */

    const Array *labels; /* else: */
    double *values;      /* each zone's, ascending */
} Zones;

/* A zone for each feature. Refuses lines that are not closed. */
Status zones_of_polygons(Arena *arena, const Object *polygons, Zones *zones);

/* A zone for each value that a field has. NaN is in none, nor with `from_zero` is a negative value. */
Status zones_of_labels(Arena *arena, const Array *labels, bool from_zero, Zones *zones);

/* The sites are a cloud's points or a raster's centres. Polygons may overlap; a site on an edge that two share is in
 * one of them. */
Status zones_visit(Arena *arena, const Zones *zones, const Object *sites, ZoneVisit *visit, void *context);
