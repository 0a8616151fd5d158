/* Which options and outputs of project_points go with which target. */
#pragma once

#include "daemon/engine/target.h"
#include "protocol/methods/clouds.h"

Status project_check(const Job *job, const ProjectRequest *request, const Target *target);
