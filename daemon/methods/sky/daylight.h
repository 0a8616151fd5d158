/* A period's light, gathered by direction, so that what follows costs the same however many steps it has. */
#pragma once

#include "daemon/methods/sky/period.h"
#include "daemon/methods/sky/sky_map.h"

/* The steps that share a bin of direction. Energies are in kWh/m². */
typedef struct {
    DVec3 direction;
    double hours, direct, circumsolar; /* on a surface that faces it */
    int32_t sector;                    /* suns of one sector have nearly the same azimuth */
    int32_t period, bin;               /* for those of one period; `bin` is then their place in `bins` */
} Sun;

typedef struct {
    double isotropic, band, global_horizontal;
} DaylightSky;

typedef struct {
    Sun *bins; /* of all periods together: by sector, and within each the lowest first */
    Sun *suns; /* by period */
    DaylightSky *skies;
    SkyMap *maps; /* likewise, if they were asked for */
    int32_t bin_count, sun_count, period_count;
    double hours_read, daytime_unread; /* with a reading of the weather; and without, while the sun is up */
} Daylight;

typedef struct {
    const Period *period;
    Place place;
    const WeatherYear *weather; /* may be NULL */
    double min_elevation;
    double azimuth_bin, elevation_bin; /* degrees within which a long period's suns are one. A short one's stay apart */
    bool with_maps;
} DaylightQuery;

Status daylight_gather(Arena *arena, const DaylightQuery *query, Daylight *daytime);

/* For a mesh: a ray to each bin, and `with_dome` the rays of the dome. */
Status daylight_rays(Arena *arena, const Daylight *daytime, bool with_dome, SkyRays *rays, RaySuns *suns);

/* For a raster. */
Status daylight_table(Arena *arena, const Daylight *daytime, SunTable *table);
