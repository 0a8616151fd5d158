/* What is to be adjusted, on the host. The points and the observations are not here: they go to the device as they
 * are. */
#pragma once

#include "kernels/backend/compute.h"
#include "kernels/bundle/tracks_kernels.h"

typedef struct {
    int camera_count, shared_lens_count;
    int64_t point_count, observation_count;
    View *views;
    bool needs_wide, has_nvm_lens, forbids_behind;
    Loss loss;

    uint32_t *free_columns; /* as in a Scene */
    int32_t *lens_nodes, *sharer_starts, *sharers;
    bool points_fixed;
    uint8_t *fixed_points;

    int control_count, prior_count;
    Anchor *control, *priors;
    int32_t *first_priors;
    DVec3 *control_points; /* where they start */
    Observations marks;    /* with float64 pixels */
} Problem;

/* A scene with the problem's counts and settings, and nothing on the device yet. */
Scene problem_scene(const Tuning *tuning, const Problem *problem);

size_t problem_bytes(const Problem *problem);

/* Fills in what the scene and the source take from the problem. */
Status problem_upload(Compute *compute, const Problem *problem, Scene *scene, TrackSource *source);
