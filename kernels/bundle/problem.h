/* A problem on the host, and its way to the device and back (problem_kernels.c). */
#pragma once

#include "kernels/bundle/bundle.h"
#include "kernels/math/affine.h"

/* All but the tie points and their observations, which go to the device as they came. */
typedef struct {
    int camera_count;
    int64_t point_count, observation_count;
    Camera *cameras;
    Mount *mounts; /* NULL without rigs */
    bool has_general_lens, has_nvm_lens, forbids_behind, has_weights;
    Loss loss;

    /* As in a DeviceBundle: */
    int frame_count, mount_count, shared_lens_count; /* of blocks */
    bool has_shift;
    uint32_t *free_columns;
    int32_t *lens_blocks, *user_starts, *users;
    bool points_fixed;
    uint8_t *fixed_points;

    int control_count, prior_count;
    Prior *control, *priors;
    int32_t *first_priors;
    DVec3 lever_arm, shift;
    DVec3 *control_points; /* where they start */
    Observations marks;    /* the observations of control points, with float64 pixels */
} Problem;

PORTABLE int problem_block_count(const Problem *problem)
{
    return problem->camera_count + problem->frame_count + problem->mount_count + problem->shared_lens_count +
           problem->has_shift;
}

/* The block that has a camera's pose: its frame's, or its own. `mounts` may be NULL. */
PORTABLE int pose_block(const Mount *mounts, int camera)
{
    return mounts && mounts[camera].frame >= 0 ? mounts[camera].frame : camera;
}

/* The bundle as it came, on the device. */
typedef struct {
    Observations ties, marks; /* a mark's point is the number of a control point */
    Positions points;
    const DVec3 *control_points;
    bool moved;
    Affine move;            /* of the tie points */
    const double *weights;  /* of the ties, or NULL; 0 leaves one out */
    const uint8_t *dropped; /* a flag for each tie that is left out, or NULL */
    bool keeps_behind;      /* otherwise what forms no image is left out */
    uint8_t *left_out;      /* if given, it gets a flag for each tie that is left out for that reason */
} TrackSource;

typedef struct {
    uint32_t behind, marks_behind, left_out, unseen_points, unseen_cameras;
    uint32_t idle_coordinates; /* of tie points: held, or more than their observations can fix */
    uint32_t misplaced;        /* observations whose point is behind them, or out of reach */
} TrackCounts;

typedef struct {
    DeviceBundle bundle;
    TrackSource source;
    TrackCounts *counts;
    uint32_t *keys, *order;    /* being sorted */
    uint32_t *lengths, *ranks; /* by id: the track's length; its lowest camera, and later the point's new number */
    uint32_t *owners;          /* the point of each observation */
    int camera_bits, dropped_camera_bits;
} TrackArgs;

typedef struct {
    DeviceBundle bundle;
    bool is_double;
    void *points;   /* [P, 3] */
    double *errors; /* may be NULL */
} ExportArgs;

KERNEL_DECLARE(bundle_export_points, ExportArgs); /* each point, back into the caller's order */

typedef struct {
    Observations observations;
    const uint8_t *left_out;
    const Camera *cameras;
    Positions points;
    void *residuals; /* [O, 2], of the points' type */
} ResidualArgs;

KERNEL_DECLARE(bundle_residuals, ResidualArgs); /* each observation */

#ifndef __CUDACC__ /* The rest runs on the host. */

/* The problem's counts and settings, with nothing on the device yet. */
DeviceBundle problem_device_bundle(const Tuning *tuning, const Problem *problem);

size_t problem_bytes(const Problem *problem);
Status problem_upload(Compute *compute, const Problem *problem, DeviceBundle *bundle, TrackSource *source);

/* The most that each of the two sorts holds at once, and what is left of both in the end. */
typedef struct {
    size_t by_point, by_camera, kept;
} TrackBytes;
TrackBytes tracks_bytes(const DeviceBundle *bundle, const Problem *problem);

/* Needs the bundle's cameras. Afterwards the source's `ties` are not read again. */
Status tracks_sort_by_point(Compute *compute, TrackArgs *args);

/* Also sets the bundle's points. Afterwards nothing of the source is read again. */
Status tracks_sort_by_camera(Compute *compute, TrackArgs *args, TrackCounts *counts);

/* Frees the bundle's tracks and points. */
void tracks_free(Compute *compute, const DeviceBundle *bundle);

#endif
