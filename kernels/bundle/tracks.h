/* Sorts the observations once by point and once by camera, so that every sum runs over a segment, in a fixed order. */
#pragma once

#include "kernels/backend/compute.h"
#include "kernels/bundle/tracks_kernels.h"

/* The most that each of the two sorts holds at once, and what is left of both in the end. */
typedef struct {
    size_t by_point, by_camera, kept;
} TrackBytes;
TrackBytes tracks_bytes(const Scene *scene, int64_t observation_count);

/* Needs the scene's views. Afterwards the source's own observations are not read again. */
Status tracks_sort_by_point(Compute *compute, TrackArgs *args);

/* Also sets the scene's points. Afterwards nothing of the source is read again. */
Status tracks_sort_by_camera(Compute *compute, TrackArgs *args, TrackCounts *counts);

/* Frees the scene's tracks and points. */
void tracks_free(Compute *compute, const Scene *scene);
