/* A bundle's cameras, in either convention, to the solver's cameras and unknowns, and back. */
#pragma once

#include "kernels/bundle/problem.h"
#include "protocol/methods/bundle.h"

typedef struct {
    bool is_bal;
    const Array *poses, *lenses; /* both are `cameras` if `is_bal` */
    const int32_t *lens_index;   /* NULL if `is_bal` */
    int count, lens_count;
    uint8_t *models;             /* a LensModel for each lens; NULL if `is_bal` */
    const Camera *given_cameras; /* before anything has moved */
    bool some_pose_is_fixed;
} Cameras;

/* Fills the problem's counts of cameras, its cameras and its unknowns. */
Status cameras_read(Arena *arena, const BundleAdjustRequest *request, Cameras *cameras, Problem *problem);

/* Replaces the result's camera arrays. Whatever has not moved keeps its bits. */
Status cameras_write(const Cameras *cameras, const Camera *adjusted, Dtype dtype, Object *result);
