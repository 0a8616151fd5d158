/* Which light a call adds up, in the forms that the kernels take, and what becomes of the sums. It is on the host. */
#pragma once

#include "daemon/engine/sites.h"
#include "daemon/methods/sky/directions.h"
#include "kernels/sky/mesh/sky.h"

/* For a raster: an azimuth for each sector of the suns. */
typedef struct {
    Azimuth *azimuths;
    SunColumn *columns;
    SunEntry *entries;
    int32_t azimuth_count, column_count, entry_count;
} SunTable;

/* For a mesh, whose first `ray_count` rays are the suns'. */
typedef struct {
    RaySun *suns;
    int32_t *starts; /* of each period's, and then their end */
    int32_t count, ray_count;
} RaySuns;

typedef struct {
    SkyRays rays; /* one by one: all of a mesh's light, and a raster's patches. Fastest when neighbours are close */
    RaySuns ray_suns;

    int dome_azimuths; /* on a raster, by horizons; 0 to leave the dome out. An open plain's view is so much */
    DomeWeighting weighting;
    SunTable suns;

    const void
        *sky_tables; /* for each of the mix's skies: a mesh's float for each ray of the dome, or a raster's SkyAbove */
    size_t sky_table_bytes;

    BounceLight bounce;
    LightMix mix;
    json_t *periods;    /* their starts, if the outputs have an axis for them */
    bool follows_slope; /* by default, on a raster's own cells */
    double north;       /* degrees clockwise from +y, or NaN for the scene's own */
} SkyLight;

#define UPLOAD_TABLE(compute, name, host, count, pointer) \
    ((count) > 0 ? compute_upload_new(compute, name, host, (size_t)(count) * sizeof *(host), pointer) : STATUS_OK)

/* Copies `mix` and `bounce`, with their arrays on the device. */
Status sky_light_upload(Compute *compute, const SkyLight *light, LightMix *mix, BounceLight *bounce);
size_t sky_light_bytes(const SkyLight *light);

void sky_light_lay_out(const SkyLight *light, SitesQuery *query);
