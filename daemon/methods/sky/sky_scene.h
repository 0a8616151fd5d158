/* What both sky methods do with their scene, whichever kind it is. */
#pragma once

#include "daemon/methods/sky/daylight.h"
#include "daemon/system/job.h"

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

Status sky_scene_plan(Job *job, const SkyScene *request, const SkyLight *light);
Status sky_scene_run(Job *job, const SkyScene *request, Object *result);
