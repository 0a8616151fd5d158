/* A bundle's arrays as its writers need them, converted between the camera conventions of the formats. */
#pragma once

#include "common/lens_models.h"
#include "protocol/formats/bundle/conventions.h"
#include "protocol/formats/format.h"

enum { TRANSLATION = 3, POSE_SIZE = 6, BAL_FOCAL = 6, BAL_K1, BAL_K2, BAL_CAMERA_SIZE };

typedef struct {
    LensModel model;
    double parameters[LENS_MOST_PARAMETERS];
} Lens;

/* What is not const is a copy, in the writing's arena. */
typedef struct {
    const Object *object;
    int64_t camera_count, lens_count, point_count, observation_count;
    const double (*points)[3];
    const int32_t *camera_index, *point_index;
    double (*observations)[2]; /* a copy only after bundle_own_observations */
    uint8_t (*colors)[3];      /* black where the bundle has none */

    double (*cameras)[BAL_CAMERA_SIZE]; /* either these, */
    double (*poses)[POSE_SIZE];         /* or these three */
    Lens *lenses;
    int32_t *lens_index;
} BundleArrays;

/* Comes before any change to them. */
Status bundle_own_observations(Arena *arena, BundleArrays *bundle);

/* Each refuses lenses that its convention cannot express. */
Status bundle_for_bal(Writing *writing, const Object *object, BundleArrays *bundle);    /* `cameras` */
Status bundle_for_nvm(Writing *writing, const Object *object, BundleArrays *bundle);    /* NVM_RADIAL, about (0, 0) */
Status bundle_for_colmap(Writing *writing, const Object *object, BundleArrays *bundle); /* COLMAP's models */
