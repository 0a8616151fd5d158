/* Gives each observation its keypoint in a COLMAP image. */
#pragma once

#include "protocol/formats/bundle/arrays.h"

typedef struct {
    const int64_t *starts;     /* of each image's keypoints, and the end */
    const double (*pixels)[2]; /* of each keypoint */
    const bool *is_observed;   /* likewise */
    const int64_t *point_ids;  /* of each keypoint that is observed */
    const int32_t *numbers;    /* of each observation's keypoint, within its image */
} Keypoints;

/* The keypoints that were read keep their numbers, whatever has become of the observations since. */
Status keypoints_match(Writing *writing, const BundleArrays *bundle, const int64_t *point_ids, Keypoints *keypoints);
