/* The piece of surface that each site stands for: its true area, and the way it faces. */
#pragma once

#include "daemon/engine/job.h"

enum { GROUND_PROBES = 17 };

typedef struct {
    double area;  /* in m², or in the unit of plain numbers; NaN if it is not known */
    DVec3 normal; /* of unit length, with z up and y along the map's +y; NaN if it is not known */
} Facet;

/* The ground under one of a raster's cells. */
typedef struct {
    double area;     /* in plan */
    Affine to_slope; /* from the rises per cell of the scene to a slope on the ground */
    float widths[2]; /* of the scene's cells */
} CellShape;

typedef struct {
    const Object *sites; /* a cloud or a raster. A mesh becomes a cloud, with a point for each face */
    Frame frame;
    double north; /* degrees clockwise from +y */

    const Array *areas, *normals; /* of a cloud, or NULL */

    const Object *scene; /* of a raster, or NULL */
    const Array *heights;
    double height_scale;
    Affine to_scene; /* from cell to cell */
    bool is_even;    /* the first of `shapes` serves everywhere */
    CellShape shapes[GROUND_PROBES][GROUND_PROBES];
} Facets;

Status facets_open(Job *job, const Object *object, const Object *scene, Facets *facets);

/* Of `count` cells in one row, from the cell of that number on. */
void facets_of_cells(const Facets *facets, int64_t first, int count, Facet *found);
Facet facet_of_point(const Facets *facets, int64_t point);
