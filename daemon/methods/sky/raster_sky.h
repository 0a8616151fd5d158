/* The sky methods' work on a raster scene: how it fits the device, and the run. */
#pragma once

#include "daemon/engine/job.h"
#include "daemon/methods/sky/sky_light.h"

/* Fills job->plan, and takes job->prepared. */
Status raster_sky_plan(Job *job, const SkyScene *request, const SkyLight *light);
Status raster_sky_run(Job *job, Object *result);
