/* A mesh on the stage, by one ray for each spot. */
#pragma once

#include "daemon/engine/target.h"
#include "daemon/methods/picture/paint.h"
#include "daemon/methods/picture/stage.h"

size_t surface_device_bytes(const Job *job, const Target *mesh);

Status surface_draw(Job *job, const Target *mesh, const Paint *paint, Stage *stage);
