/* The slope of a raster's cell, from its own side of any wall or ridge. */
#pragma once

#include "kernels/math/scalar.h"

#define WALL_SLOPE 1.5f  /* steeper than this may be a wall, */
#define WALL_BEND 1.0f   /* and is one where the slope changes by more than this from cell to cell */
#define SMOOTH_BEND 0.3f /* a lesser change is that of smooth ground, */
#define LEAST_BEND 0.05f /* unless it is a crease, and more than this */
#define ROOF_SLOPE 2.5f  /* no plane is taken for a roof if it is steeper */
#define SAME_FIT 2e-3f   /* planes whose misfits differ by less are equally good, whatever the rounding */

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

/* The heights around a cell, as [y][x], with NaN for nodata. */
typedef struct {
    float heights[5][5];
    float widths[2]; /* of a cell, along x and y */
} Surroundings;

/* By how much the slope changes at the middle of five cells, or 0 if the ground is smooth there. Rounded heights make
 * low steps, which bend one way and then back; a crease does not bend back. */
PORTABLE float break_of_slope(const float heights[5], float width)
{
    float before = heights[2] - heights[1], after = heights[3] - heights[2], bend = fabsf(after - before) / width;
    float beyond = (before - (heights[1] - heights[0])) + (heights[4] - heights[3] - after);
    if (isnan(bend))
        return SMOOTH_BEND;
    bool bends_back = (after > before ? -beyond : beyond) > bend * width / 4;
    return bend > (bends_back ? SMOOTH_BEND : LEAST_BEND) ? bend : 0;
}

/* The plane through a cell and the five others of an octant, of which this is the first:
 *
 *     . . o
 *     . o o
 *     X o o
 *
 * Returns its misfit, with a little added for steepness; infinity if it is no roof, or bends by over `most_bend`. */
PORTABLE float octant_plane(const Surroundings *around, int octant, float most_bend, float rises[2])
{
    int sign_x = octant & 1 ? -1 : 1, sign_y = octant & 2 ? -1 : 1;
    bool along_y = octant & 4;
    int x = along_y ? 0 : sign_x, y = along_y ? sign_y : 0;
    const float(*z)[5] = around->heights;
    float own = z[2][2], ahead = z[2 + y][2 + x] - own, far_ahead = z[2 + 2 * y][2 + 2 * x] - own;
    float aslant = z[2 + sign_y][2 + sign_x] - own, far_aslant = z[2 + 2 * sign_y][2 + 2 * sign_x] - own;
    float between = z[2 + y + sign_y][2 + x + sign_x] - own, span = around->widths[0] + around->widths[1];
    float bend = fabsf(far_ahead - 2 * ahead) + fabsf(far_aslant - 2 * aslant) + fabsf(between - ahead - aslant);
    if (!(bend < most_bend * span))
        return INFINITY;
    rises[0] = (float)sign_x * (along_y ? far_aslant - far_ahead : far_ahead) / 2;
    rises[1] = (float)sign_y * (along_y ? far_ahead : far_aslant - far_ahead) / 2;
    float slope_x = rises[0] / around->widths[0], slope_y = rises[1] / around->widths[1];
    float slope = sqrtf(slope_x * slope_x + slope_y * slope_y);
    return slope < ROOF_SLOPE ? bend / span + slope / 32 : INFINITY;
}

/* The rise per cell along x and y. Beside a ridge or a wall, however it is turned, and in a roof's corner too, one
 * octant lies wholly on the cell's own plane. Where none does, or the cell is right on a ridge, each axis decides
 * alone. */
PORTABLE void cell_rises(const Surroundings *around, float rises[2])
{
    const float(*z)[5] = around->heights;
    const float column[5] = {z[0][2], z[1][2], z[2][2], z[3][2], z[4][2]};
    rises[0] = cell_rise(z[2], around->widths[0]);
    rises[1] = cell_rise(column, around->widths[1]);
    float bend = max_f(break_of_slope(z[2], around->widths[0]), break_of_slope(column, around->widths[1]));
    if (bend == 0)
        return;
    /* Rough ground has many slight breaks, so the slighter one is, the truer the plane beside it must be. */
    float most_bend = min_f(bend * bend / 4, SMOOTH_BEND), least = INFINITY, best[2] = {0, 0};
    bool is_on_ridge = false;
    UNROLL
    for (int pair = 0; pair < 4; pair++) {
        int octant = pair % 2 + pair / 2 * 4;
        float one[2] = {0, 0}, opposite[2] = {0, 0};
        float misfit = octant_plane(around, octant, most_bend, one);
        float opposite_misfit = octant_plane(around, octant ^ 3, most_bend, opposite);
        if (!(min_f(misfit, opposite_misfit) < least - SAME_FIT))
            continue;
        least = min_f(misfit, opposite_misfit);
        is_on_ridge = fabsf(misfit - opposite_misfit) < SAME_FIT;
        best[0] = misfit < opposite_misfit ? one[0] : opposite[0];
        best[1] = misfit < opposite_misfit ? one[1] : opposite[1];
    }
    if (least < INFINITY && !is_on_ridge) {
        rises[0] = best[0];
        rises[1] = best[1];
    }
}
