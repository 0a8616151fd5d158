/* Gives each observation its keypoint in a COLMAP image. */
#pragma once

#include "protocol/formats/bundle/arrays.h"

typedef struct {
    int64_t *starts;       /* of each image's keypoints, and the end */
    const double **pixels; /* of each keypoint */
    int32_t *observations; /* of each keypoint, or -1 */
    int32_t *numbers;      /* of each observation's keypoint, within its image */
} Keypoints;

/* The keypoints that were read keep their numbers, whatever has become of the observations since. */
Status keypoints_match(Writing *writing, const BundleArrays *bundle, Keypoints *keypoints);
