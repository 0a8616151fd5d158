/* What the passes share. Whoever includes this defines COLUMNS, the columns of a camera, and PASS, which gives each
 * kernel its name for that width. */
#pragma once

#include "kernels/bundle/passes.h"
#include "kernels/bundle/point_factor.h"

/* These expand the name before it is pasted. */
#define PASS_KERNEL(name, ...) KERNEL(name, __VA_ARGS__)
#define PASS_GROUP_KERNEL(name, ...) GROUP_KERNEL(name, __VA_ARGS__)

DEVICE Pixel pixel_for_slopes(const Scene *scene, uint32_t place)
{
    Pixel unused = {{0, 0}};
    return scene->slopes_need_pixels ? scene->tracks.pixels[place].pixel : unused;
}

DEVICE double row_times(const double *row, const NodeVector *motion)
{
    double sum = 0;
    UNROLL
    for (int column = 0; column < COLUMNS; column++)
        sum = fma(row[column], motion->at[column], sum);
    return sum;
}
