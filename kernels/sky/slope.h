/* The slope of a raster's cell, from its own side of any wall or ridge. */
#pragma once

#include "kernels/math/scalar.h"

#define WALL_SLOPE 1.5f  /* steeper than this may be a wall, */
#define WALL_BEND 1.0f   /* and is one where the slope changes by more than this from cell to cell */
#define SMOOTH_BEND 0.3f /* a lesser change is that of smooth ground */

/* `heights` are five cells in a line, NaN for nodata, and `width` is that of a cell. Returns the rise per cell at the
 * middle one: the central difference on smooth ground, and else the difference on the side that continues evenly. */
PORTABLE float cell_rise(const float heights[5], float width)
{
    float before = heights[2] - heights[1], after = heights[3] - heights[2], bend = fabsf(after - before);
    if (bend <= SMOOTH_BEND * width)
        return (before + after) / 2;
    float bend_before = fabsf(before - (heights[1] - heights[0])), bend_after = fabsf(heights[4] - heights[3] - after);
    if (isnan(bend)) {
        float only = isnan(before) ? after : before, beyond = isnan(before) ? bend_after : bend_before;
        return isnan(only) || (fabsf(only) > WALL_SLOPE * width && beyond > WALL_BEND * width) ? 0 : only;
    }
    float gentler = fabsf(before) < fabsf(after) ? before : after;
    if (max_f(fabsf(before), fabsf(after)) > WALL_SLOPE * width && bend > WALL_BEND * width)
        return fabsf(gentler) > WALL_SLOPE * width && before * after < 0 ? 0 : gentler;
    bool even_before = bend_before < bend / 4, even_after = bend_after < bend / 4;
    return even_before == even_after ? (before + after) / 2 : even_before ? before : after;
}
