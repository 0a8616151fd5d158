/* A height raster as a scene, or as the terrain around one: its checks, its measure on the ground, and how a request's
 * sites relate to its cells. */
#pragma once

#include "daemon/engine/sites.h"
#include "kernels/sky/tree_bases.h"
#include "kernels/sky/walk.h"
#include "protocol/methods/sky.h"

typedef struct {
    const Object *raster;
    const Array *heights, *trees, *bases; /* the last two may be NULL */
    TerrainSource source;
    TreeGround tree_ground;
    float tolerance;    /* how far a site may lie below the cells around it */
    uint64_t counts[2]; /* so far, as in PlaceArgs */
    Metric metric;
    Metric wide_metric;        /* for a projection: exact, and from cell to cell */
    bool scale_changes;        /* so much that it is needed */
    double ground_per_unit[2]; /* true lengths along the world's x and y, at the centre */
    bool is_mirrored;          /* the map's x is to the left of its y */
    double diagonal;           /* on the ground */
    Affine to_cells;           /* from the world to cells and to the terrain's heights */

    const Object *at;
    bool on_surface; /* the sites take their heights from the scene */
    bool on_centres; /* that, and they are a block of its cell centres, which may reach past its edge */
} RasterScene;

/* Reads the request's `terrain` if it has one, and else its scene and its sites. */
Status raster_scene_read(Job *job, const SkyScene *request, RasterScene *scene);

/* All but its terrain. The Earth's curvature is left out where it lowers no horizon by `least_degrees`. */
Landscape raster_scene_landscape(const Job *job, const SkyScene *request, const RasterScene *scene,
                                 double least_degrees);

/* Gives `source` its trees' bases, which last until the job ends. */
Status raster_scene_plant(Job *job, const RasterScene *scene, TerrainSource *source);

/* The whole of it on the device, from the cache or built. */
Status raster_scene_terrain(Job *job, const RasterScene *scene, Terrain *terrain);

/* Around a run: counts on the device, for place_observers; and from them the summary's `buried`, or a refusal. */
Status raster_scene_begin_counts(Job *job, const RasterScene *scene, uint64_t **counts);
Status raster_scene_end_counts(Job *job, RasterScene *scene, const uint64_t *counts);
