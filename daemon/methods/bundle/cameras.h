/* A bundle's cameras, in either convention, to the solver's cameras and unknowns, and back. */
#pragma once

#include "kernels/bundle/covariance.h"
#include "protocol/formats/bundle/rigs.h"
#include "protocol/methods/bundle.h"

typedef struct {
    bool is_bal;
    const Array *poses, *lenses; /* both are `cameras` if `is_bal` */
    const int32_t *lens_index;   /* NULL if `is_bal` */
    int count, lens_count;
    uint8_t *models;             /* a LensModel for each lens; NULL if `is_bal` */
    const Camera *given_cameras; /* before anything has moved */
    const Mount *given_mounts;
    Rigs rigs;
    const uint8_t *fixed; /* a flag for each camera, or NULL */
    int fixed_count;      /* of poses; all of them unless poses are refined */
} Cameras;

/* Fills the problem's counts of cameras, its cameras and its unknowns. */
Status cameras_read(Arena *arena, const BundleAdjustRequest *request, Cameras *cameras, Problem *problem);

/* Adds the last shared block, that of the priors' shift. */
void cameras_add_shift(Problem *problem);

/* Replaces the result's camera arrays. Whatever has not moved keeps its bits. */
Status cameras_write(const Cameras *cameras, const HostCameras *adjusted, Dtype dtype, Object *result);

/* After that. */
Status cameras_write_covariances(const Cameras *cameras, const PoseCovariance *covariances, bool of_poses,
                                 bool of_centres, Object *result);
