/* A height raster as a scene: its checks, its measure on the ground, and how a request's sites relate to its cells. */
#pragma once

#include "daemon/engine/sites.h"
#include "kernels/sky/terrain_build.h"
#include "kernels/sky/walk.h"
#include "protocol/methods/sky.h"

typedef struct {
    const Array *heights, *trees; /* `trees` may be NULL */
    TerrainSource source;
    Metric metric;
    Metric wide_metric;        /* for a projection: exact, and from cell to cell */
    bool scale_changes;        /* so much that it is needed */
    double ground_per_unit[2]; /* true lengths along the world's x and y, at the centre */
    bool is_mirrored;          /* the map's x is to the left of its y */
    double diagonal;           /* on the ground */
    Affine to_cells;           /* from the world to cells and to the terrain's heights */

    const Object *at;
    bool on_surface; /* the sites take their heights from the scene */
    bool on_centres; /* they are a block of its cell centres, which may reach past its edge */
    bool own_cells;  /* both, and the block is the whole scene */
} RasterScene;

Status raster_scene_read(Job *job, const SkyScene *request, RasterScene *scene);
