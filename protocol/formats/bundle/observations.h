#pragma once

#include "protocol/object.h"

/* Observations as a reader finds them, track by track. */
typedef struct {
    Writer *pixels, *cameras, *points, *keypoints;
} ObservationList;

Status observations_begin(Arena *arena, ObservationList *list);
void observations_add(ObservationList *list, int64_t camera, int64_t point, int64_t keypoint, const double pixel[2]);
Status observations_finish(ObservationList *list, Object *object);
