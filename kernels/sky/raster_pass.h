/* Runs the raster kernels on one chunk of sites. A scene that the device does not hold whole passes through it in
 * strips of rows, and each ray keeps the highest that it has met in any of them, so there are no seams. */
#pragma once

#include "kernels/sky/horizon.h"
#include "kernels/sky/light_sums.h"
#include "kernels/sky/terrain_build.h"

enum { RASTER_LEAST_STRIP_ROWS = 32 };

/* Its arrays are on the device. */
typedef struct {
    Landscape land; /* its terrain is the whole scene, or else room for a strip */
    TerrainSource source;
    int32_t strip_rows;
    int batch; /* azimuths at a time */
    bool on_surface, on_centres, tilted;
    float lift, tolerance;
    uint64_t *counts; /* as in PlaceArgs */

    struct {
        const Azimuth *azimuths;
        int count;
        DomeWeighting weighting;
        float view_weight;
    } dome;
    struct {
        const Azimuth *azimuths;
        int count;
        const SunColumn *columns;
        const SunEntry *entries;
    } suns;
    struct {
        const SkyRay *rays;
        int32_t count;
        bool by_cosine;
    } patches;
    BounceLight bounce;
    LightMix mix;
} RasterPass;

/* Whether neighbouring observers cross the cells in the same way, as beams need. */
static inline bool raster_pass_shares_rays(const RasterPass *plan)
{
    return plan->on_centres && plan->land.drop == 0 && !plan->land.metric.changes;
}

/* What raster_pass_chunk allocates. */
size_t raster_pass_site_bytes(const RasterPass *plan);

Status raster_pass_chunk(Compute *compute, const SiteChunk *chunk, const void *raster_pass);
