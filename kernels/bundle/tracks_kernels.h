#pragma once

#include "kernels/bundle/observations.h"
#include "kernels/bundle/scene.h"
#include "kernels/math/affine.h"

/* The bundle as it came, on the device. */
typedef struct {
    Observations own, marks; /* a mark's point is the number of a control point */
    Positions points;
    const DVec3 *control_points;
    bool moved;
    Affine move;       /* of the bundle's own points */
    uint8_t *left_out; /* if given, it gets a flag for each of the bundle's own observations */
} TrackSource;

typedef struct {
    uint32_t behind, marks_behind, own_left_out, unseen_points, unseen_cameras;
} TrackCounts;

enum { TRACK_LENGTH_BITS = 7 };

typedef struct {
    Scene scene;
    TrackSource source;
    TrackCounts *counts;
    uint32_t *keys, *order;    /* being sorted */
    uint32_t *lengths, *ranks; /* by name. A rank is at first the lowest camera of the track */
    uint32_t *owners;          /* the point of each place */
    int camera_bits, dropped_camera_bits;
} TrackArgs;

/* In this order: */
KERNEL_DECLARE(bundle_survey, TrackArgs);       /* each observation */
KERNEL_DECLARE(bundle_key_points, TrackArgs);   /* each point */
KERNEL_DECLARE(bundle_rank_points, TrackArgs);  /* each point, and one more */
KERNEL_DECLARE(bundle_key_by_point, TrackArgs); /* each observation */
KERNEL_DECLARE(bundle_gather, TrackArgs);       /* each place; the cameras overwrite `order` */

KERNEL_DECLARE(bundle_start_points, TrackArgs);     /* each point */
KERNEL_DECLARE(bundle_key_by_camera, TrackArgs);    /* each place */
KERNEL_DECLARE(bundle_find_cameras, TrackArgs);     /* each camera, and one more */
KERNEL_DECLARE(bundle_list_owners, TrackArgs);      /* each point */
KERNEL_DECLARE(bundle_gather_by_camera, TrackArgs); /* each place */
KERNEL_DECLARE(bundle_copy_pixels, Tracks);         /* each place */
