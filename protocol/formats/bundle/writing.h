/* What the writers of bundles share, as they go through its images and points. */
#pragma once

#include "protocol/formats/bundle/arrays.h"

/* The data of a member if it has just this layout, else NULL. */
const void *bundle_member(const Object *bundle, const char *name, Array layout);

/* The name of an image, or one made from its number. */
Status bundle_image_name(Writing *writing, const BundleArrays *bundle, int64_t camera, const char **name);

/* The observations of point p are order[starts[p]] up to order[starts[p + 1]], in the bundle's order. */
typedef struct {
    int32_t *starts, *order;
} Tracks;
Status bundle_tracks(Writing *writing, const BundleArrays *bundle, Tracks *tracks);

/* Numbers each image's observations from 0. `counts` gets one entry per camera. */
Status bundle_number_keypoints(Writing *writing, const BundleArrays *bundle, int32_t **index, int32_t **counts);

/* Writes numbers with `between` after each but the last, and `after` after that. */
void write_doubles(Writer *out, const double *values, int64_t count, char between, char after);
void write_index(Writer *out, int64_t value, char after);
