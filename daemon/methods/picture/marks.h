/* Points and lines on the stage. */
#pragma once

#include "daemon/methods/picture/paint.h"
#include "daemon/methods/picture/stage.h"

/* `fullness` is 1 for points large enough to close into a surface. */
Status points_draw(Job *job, const Object *object, const Paint *paint, double fullness, Stage *stage);

/* Colours the surface that is on the stage by the points that lie on it. */
Status points_tint(Job *job, const Object *cloud, const Paint *paint, Stage *stage);

Status segments_draw(Job *job, const Object *polyline, const Paint *paint, Stage *stage);
