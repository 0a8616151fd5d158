/* COLMAP's rigs and frames, as a bundle keeps them in `meta`. A rig is a set of sensors with fixed poses in it, and a
 * frame is what they took at one instant. `poses` still has every image's own pose, which is its sensor's after its
 * frame's. */
#pragma once

#include "protocol/formats/bundle/conventions.h"

enum { CAMERA_SENSOR, IMU_SENSOR };

/* A rig's sensors follow each other. The first is its reference, whose pose is the identity. */
typedef struct {
    int64_t rig, type, id, has_pose;
} RigSensor;

typedef struct {
    int64_t sensor_count; /* 0 if the bundle has no rigs, or they no longer fit its images and lenses */
    const RigSensor *sensors;
    const double (*sensor_poses)[6];

    /* For each image: */
    const int64_t (*frame_ids)[2];
    int32_t *sensor_of;
    int32_t *first_in_frame, *next_in_frame; /* images; -1 after the last */
} Rigs;

Status rigs_load(Arena *arena, const Object *bundle, Rigs *rigs);

static inline bool sensor_is_reference(const Rigs *rigs, int64_t sensor)
{
    return sensor == 0 || rigs->sensors[sensor - 1].rig != rigs->sensors[sensor].rig;
}

/* Poses are a rotation vector and a translation. `inner` acts first. */
void pose_compose(const double outer[6], const double inner[6], double pose[6]);
void pose_invert(const double pose[6], double inverse[6]);
