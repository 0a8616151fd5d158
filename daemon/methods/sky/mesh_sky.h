/* The sky methods' work on a mesh scene, and on the terrain around it. A ray from behind a tilted observer never
 * reaches the sky. */
#pragma once

#include "daemon/engine/job.h"
#include "daemon/methods/sky/sky_light.h"

/* Fills job->plan, and takes job->prepared. */
Status mesh_sky_plan(Job *job, const SkyScene *request, const SkyLight *light);
Status mesh_sky_run(Job *job, Object *result);
