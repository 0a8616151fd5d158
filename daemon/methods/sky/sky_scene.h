/* What both sky methods do with their scene, whichever kind it is. */
#pragma once

#include "daemon/engine/job.h"
#include "daemon/methods/sky/sky_light.h"

Status sky_scene_plan(Job *job, const SkyScene *given, const SkyLight *light);
Status sky_scene_run(Job *job, const SkyScene *request, Object *result);
