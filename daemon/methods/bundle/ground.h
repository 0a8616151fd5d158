/* What ties a bundle to the ground: control points, check points and priors on the cameras' centres. */
#pragma once

#include "daemon/methods/bundle/cameras.h"

typedef struct {
    const Control *control;
    Observation *marks; /* of all surveyed points, one point after another */
    int32_t *mark_starts;
    int32_t *numbers;   /* each surveyed point's number among the problem's control points, or -1 if it does not pull */
    bool frame_is_free; /* nothing is fixed, and nothing pulls */
    bool moved;
    Affine move;
} Ground;

/* Fills the problem's anchors and marks. Unless something is fixed, it moves the views onto them, and sets `move` for
 * the points. */
Status ground_read(Arena *arena, const BundleAdjustRequest *request, const Cameras *cameras, json_t *warnings,
                   Ground *ground, Problem *problem);

/* Adds `control` and `transform` to the summary, from the adjusted views and control points. */
void ground_summarize(const Ground *ground, const View *views, const DVec3 *control_points, json_t *summary,
                      json_t *warnings);
