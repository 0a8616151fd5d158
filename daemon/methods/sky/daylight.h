/* A period's light, gathered by direction, so that what follows costs the same however many steps it has. */
#pragma once

#include "daemon/methods/sky/directions.h"
#include "daemon/methods/sky/period.h"

/* Energies are in kWh/m². */
typedef struct {
    DVec3 direction;
    double hours, direct, circumsolar; /* on a surface that faces it */
    int64_t sector;                    /* suns of one sector have nearly the same azimuth */
} Sun;

typedef struct {
    Sun *suns; /* by sector, and within each the lowest first */
    int64_t sun_count;
    double isotropic, horizon_band, global_horizontal;
    double hours_read, daytime_unread; /* with a reading of the weather; and without, while the sun is up */
} Daylight;

/* Degrees within which the suns of a long period are taken as one. A short period's stay apart. */
typedef struct {
    double azimuth, elevation;
} SunBins;

/* `weather` may be NULL. */
Status daylight_gather(Arena *arena, const Period *period, Place place, const WeatherYear *weather, SunBins bins,
                       Daylight *daylight);

/* For a mesh: a ray to each sun, and `with_sky` the rays of the dome and of the band along the horizon. */
Status daylight_rays(Arena *arena, const Daylight *daylight, bool with_sky, SkyRays *rays);

/* For a raster: an azimuth for each sector. */
typedef struct {
    Azimuth *azimuths;
    SunEntry *entries;
    int azimuth_count, entry_count;
} SunTable;
Status daylight_table(Arena *arena, const Daylight *daylight, SunTable *table);

/* Which light is added up, and what becomes of the sums. */
typedef struct {
    SkyRays rays; /* one by one: all of a mesh's light, and a raster's patches */

    /* On a raster, by horizons: */
    int dome_azimuths; /* 0 to leave the dome out */
    bool by_cosine;    /* the dome's weighting, in SUM_VIEW. Unless there are rays, an open plain gets dome_azimuths */
    double horizon_band; /* what an open wall gets in SUM_DIFFUSE */
    bool wants_angles;   /* the output SKY_VIEW_HORIZON */
    SunTable suns;

    SkyOutput outputs[SITE_MOST_OUTPUTS];
} SkyLight;
