/* From the pixels of a depth map that have a reading to points. */
#pragma once

#include "kernels/rays/cast.h"
#include "kernels/sites/expand.h"

typedef struct {
    ItemSpan span;
    const void *depths;
    Dtype dtype;
    int64_t width, pixel_count;
    double scale;
    PixelRays view;
    bool points_are_double;
    uint32_t *starts; /* one more than there are pixels */
} BackProjectArgs;

KERNEL_DECLARE(depth_readings, BackProjectArgs); /* over `starts`, which then need a scan */
KERNEL_DECLARE(depth_points, BackProjectArgs);   /* over a span */
