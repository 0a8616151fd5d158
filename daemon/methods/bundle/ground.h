/* What ties a bundle to the ground: control points, check points and priors on the cameras' centres. */
#pragma once

#include "daemon/methods/bundle/cameras.h"

typedef struct {
    const Control *control;
    Observation *marks; /* of all surveyed points, one point after another */
    int32_t *mark_starts;
    int32_t *numbers; /* each surveyed point's number among the problem's control points, or -1 for a check point or an
                         unmarked one */
    bool gauge_is_free; /* nothing is fixed, and there are no priors */
    bool moved;
    Affine move;
} Ground;

/* Fills the problem's priors and marks. Unless something is fixed, it moves the cameras onto them, and sets `move` for
 * the points. */
Status ground_read(Arena *arena, const BundleAdjustRequest *request, const Cameras *cameras, json_t *warnings,
                   Ground *ground, Problem *problem);

/* Adds `control` and `transform` to the summary, from the adjusted cameras and control points. */
void ground_summarize(const Ground *ground, const Camera *cameras, const DVec3 *control_points, json_t *summary,
                      json_t *warnings);
