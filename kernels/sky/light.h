/* The light of a call, and the sums that each site gathers of it, whatever the scene is.
 *
 *     dome      one set of sums a site
 *     skies     one set for each site and sky, which is that of a period, or a part of all periods' skies
 *     suns      one set for each site and period
 *     bounced   one sum for each site and source; bounce.h says what the sources are
 *
 * finish_light turns them into outputs. */
#pragma once

#include "kernels/sites/site.h"

typedef enum { DOME_COSINE, DOME_SOLID_ANGLE, DOME_OVERCAST } DomeWeighting;

/* A direction in which every site looks, and what it adds to their DomeSums. */
typedef struct {
    Vec3 direction; /* of unit length, along the scene's axes */
    float weight;
} SkyRay;

/* The sums of paths are whole numbers of this, so that threads may add to them in any order. They stay below 32. */
#define PATH_UNIT 0x1p-27f

typedef struct __attribute__((aligned(16))) {
    float view;       /* NaN where there is no answer */
    float up;         /* of the observer's normal */
    float hidden;     /* for bounce light: the share of its view, by the cosine, that is not sky; */
    uint32_t sampled; /* and the weight of the paths that start into that, in PATH_UNITs */
} DomeSums;

/* Each is there twice: as the site gets it, and with nothing in the way. */
typedef struct __attribute__((aligned(16))) {
    float light, open_light;
    float band, open_band; /* under a sky as bright as 1 - sin e. Only the first sky's are read */
} SkySums;

typedef struct {
    float hours, direct;
    float open_circumsolar; /* with nothing in the way */
} SunSums;

/* A period's diffuse light by Perez's model of 1990, in kWh/m²: on an open plain, and on an open wall. */
typedef struct {
    float isotropic, band;
} PeriodSky;

typedef struct {
    DomeSums *dome;    /* [sites] */
    SkySums *skies;    /* [skies, sites], or NULL */
    SunSums *suns;     /* [periods, sites], or NULL */
    uint32_t *bounced; /* [sources, sites] in PATH_UNITs, or NULL */
} LightSums;

typedef enum {
    SKY_OUTPUT_NONE,
    SKY_OUTPUT_VIEW, /* these are f32, with a value for each period */
    SKY_OUTPUT_HOURS,
    SKY_OUTPUT_DIRECT,
    SKY_OUTPUT_DIFFUSE,
    SKY_OUTPUT_REFLECTED,
    SKY_OUTPUT_IRRADIATION,
    SKY_OUTPUT_HORIZON,      /* f32 [azimuths] */
    SKY_OUTPUT_VISIBLE,      /* u8 [⌈rays / 8⌉] */
    SKY_OUTPUT_HIT_DISTANCE, /* f32 [rays] */
    SKY_OUTPUT_HIT_INDEX,    /* i32 [rays] */
    SKY_OUTPUT_KINDS,
} SkyOutput;

/* How sums become outputs. Its arrays are on the device. */
typedef struct {
    SkyOutput outputs[SITE_MOST_OUTPUTS]; /* by position in the method's outputs */
    int32_t period_count, sky_count, source_count;
    bool has_suns;
    float view_scale;
    const PeriodSky *skies;  /* NULL unless diffuse light is wanted */
    const void *sky_tables;  /* what the kernels that fill SkySums read */
    const float *sky_mix;    /* [periods, skies]: what a period gets of each sky; NULL if each has its own */
    const float *source_mix; /* [periods, sources]: what a period gets of each bounced sum */
} LightMix;

typedef struct {
    LightMix mix;
    LightSums sums;
    int64_t site_count;
    float *outputs[SKY_OUTPUT_IRRADIATION + 1];
} FinishArgs;
KERNEL_DECLARE(finish_light, FinishArgs); /* over sites × periods */
