/* Points and lines on the stage. */
#pragma once

#include "daemon/methods/picture/paint.h"
#include "daemon/methods/picture/stage.h"

/* `fullness` is 1 for points large enough to close into a surface. */
Status points_draw(Job *job, const Object *object, const Paint *paint, double fullness, Stage *stage);

Status segments_draw(Job *job, const Object *polyline, const Paint *paint, Stage *stage);
