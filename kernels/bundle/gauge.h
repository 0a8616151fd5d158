/* Moving a bundle as a whole, by a similarity (gauge_kernels.c). */
#pragma once

#include "kernels/bundle/problem.h"

typedef struct {
    DVec3 from, to;
    double weight;
} Match;

typedef struct {
    Rotation rotation;
    double scale;
    DVec3 shift;
    bool determined; /* false if the matches lie on a line: it then rotates as little as it can */
} Similarity;

/* The weighted means, and the sum of the weights. */
Match mean_match(const Match *matches, int count);

/* The least-squares similarity of one or more matches (Horn 1987). */
Similarity similarity_fit(const Match *matches, int count);

Affine similarity_affine(const Similarity *similarity);

/* The camera that sees the moved world as `camera` saw the old one. `mount` may be NULL. */
void similarity_move_camera(const Similarity *similarity, Camera *camera, Mount *mount);

/* The bundle's cameras, on the host. */
typedef struct {
    int count;
    Camera *cameras;
    Mount *mounts; /* NULL without rigs */
    bool *seen;    /* whether each has observations */
} HostCameras;

Status cameras_download(Compute *compute, Arena *arena, const DeviceBundle *bundle, HostCameras *host);

/* Whether the cameras of a rig are held apart, which gives the bundle its scale. */
bool rigs_hold_scale(const HostCameras *host);

/* Moves the cameras and points that have observations back onto the given cameras, on the device and in `host`. */
Status gauge_restore(Compute *compute, const DeviceBundle *bundle, const Camera *given, HostCameras *host);
