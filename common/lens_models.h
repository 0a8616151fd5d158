/* The lens models of a bundle with `poses`. Kernels include this too. */
#pragma once

#include "common/dtype.h"

#include <string.h>

/* X(name, focal lengths, distortion terms). Parameters are in COLMAP's order: f or fx, fy; cx, cy; the distortion. */
#define EACH_LENS_MODEL(X)                                                                      \
    X(SIMPLE_PINHOLE, 1, 0)                                                                     \
    X(PINHOLE, 2, 0)                                                                            \
    X(SIMPLE_RADIAL, 1, 1)               /* k */                                                \
    X(RADIAL, 1, 2)                      /* k1 k2 */                                            \
    X(OPENCV, 2, 4)                      /* k1 k2 p1 p2 */                                      \
    X(OPENCV_FISHEYE, 2, 4)              /* k1 k2 k3 k4 */                                      \
    X(FULL_OPENCV, 2, 8)                 /* k1 k2 p1 p2 k3 k4 k5 k6 */                          \
    X(FOV, 2, 1)                         /* omega */                                            \
    X(SIMPLE_RADIAL_FISHEYE, 1, 1)       /* k */                                                \
    X(RADIAL_FISHEYE, 1, 2)              /* k1 k2 */                                            \
    X(THIN_PRISM_FISHEYE, 2, 8)          /* k1 k2 p1 p2 k3 k4 sx1 sy1 */                        \
    X(RAD_TAN_THIN_PRISM_FISHEYE, 2, 12) /* k0 to k5, p0 p1, s0 to s3 */                        \
    X(SIMPLE_DIVISION, 1, 1)             /* k */                                                \
    X(DIVISION, 2, 1)                    /* k */                                                \
    X(SIMPLE_FISHEYE, 1, 0)                                                                     \
    X(FISHEYE, 2, 0)                                                                            \
    X(EUCM, 2, 2)            /* alpha beta */                                                   \
    X(EQUIRECTANGULAR, 0, 0) /* only the image's width and height, in the place of cx and cy */ \
    X(NVM_RADIAL, 1, 1)      /* r */

/* The values are COLMAP's ids, but for LENS_NVM_RADIAL, which COLMAP lacks. It distorts the measurement and not the
 * projection: with m = observed - (cx, cy), the residual of p in the camera's frame is
 * f p.xy / p.z - m (1 + r m·m / f²). */
#define LENS_ENUMERATOR(name, focal, distortion) LENS_##name,
typedef enum { EACH_LENS_MODEL(LENS_ENUMERATOR) LENS_MODEL_COUNT } LensModel;

enum { LENS_COLMAP_MODEL_COUNT = LENS_NVM_RADIAL, LENS_MOST_PARAMETERS = 16 };

/* The focal lengths are the parameters before `principal_point`; the distortion runs from `distortion` to `count`. */
typedef struct {
    int principal_point, distortion, count;
} LensLayout;

PORTABLE LensLayout lens_layout(LensModel model)
{
    int focal_count = 0, distortion_count = 0;
#define LENS_LAYOUT_CASE(name, focal, distortion) \
    if (model == LENS_##name) {                   \
        focal_count = focal;                      \
        distortion_count = distortion;            \
    }
    EACH_LENS_MODEL(LENS_LAYOUT_CASE)
#undef LENS_LAYOUT_CASE
    LensLayout layout = {focal_count, focal_count + 2, focal_count + 2 + distortion_count};
    return layout;
}

static inline const char *lens_model_name(LensModel model)
{
#define LENS_NAME(name, focal, distortion) #name,
    static const char *const names[] = {EACH_LENS_MODEL(LENS_NAME)};
#undef LENS_NAME
    return names[model];
}

/* LENS_MODEL_COUNT if there is no such model. */
static inline LensModel lens_model_from_name(const char *name)
{
    int model = 0;
    while (model < LENS_MODEL_COUNT && strcmp(lens_model_name((LensModel)model), name) != 0)
        model++;
    return (LensModel)model;
}
