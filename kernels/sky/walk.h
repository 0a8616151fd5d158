/* A ray's way across a raster. Step j takes it to the jth line of centres along the axis on which it moves faster, the
 * major one. On the way it crosses at most one line of the other kind, the side crossing. Lengths here are in steps,
 * and a `rise` is height gained per step. */
#pragma once

#include "kernels/math/interpolate.h"
#include "kernels/math/quick.h"
#include "kernels/sky/terrain.h"

/* A ray that passes within this many cells of a centre meets that centre alone, whatever nodata lies beside it. */
#define WALK_SNAP 1e-4f

enum { STRETCH_STEPS = 4 }; /* what one ceiling of level 0 covers; each level doubles it */

/* From lengths on the ground to cells. */
typedef struct {
    float per_east[2], per_north[2];  /* cells along x and y */
    float latitude, latitude_per_row; /* radians; for cells in degrees, whose `per_east` is the equator's. Else 0 */

    /* If a projection's scale changes across the scene: a parabola along x and one along y, from the middle cell, for
     * each of the four numbers above. */
    bool changes;
    float middle[2], slope[2][4], bend[2][4];
} Metric;

typedef struct {
    int32_t x, y;  /* the cell at or before it */
    float past[2]; /* how far beyond that cell's centre, from 0 up to 1 */
    float z;       /* NaN where there is no answer */
    float ground;  /* at its feet */
    Tree tree;
} Observer;

/* A terrain, with what a ray over it needs to know. */
typedef struct {
    Terrain terrain;
    Metric metric;
    bool is_mirrored; /* the map's x runs against the ground's */
    float drop;       /* of the ground below the horizontal, over the square of the distance */
    float max_distance, trunk_share, transmissivity;
} Landscape;

typedef struct {
    bool x_major;
    int major_sign, minor_sign;
    float slope;       /* minor cells per step, from 0 to 1 */
    float step_length; /* on the ground */
} Heading;

typedef struct {
    Heading heading;
    int32_t major, minor;         /* the lines at or behind the observer, in the padded terrain */
    float major_past, minor_past; /* how far the observer is beyond them */
    uint32_t origin;              /* where they meet. Indices wrap, since that may be far outside */
    int32_t major_stride, minor_stride;
    float inverse_slope, reach;
    float drop;          /* with the Earth's curvature, over the square of the steps */
    int32_t first, last; /* the steps that can meet anything */
} Walk;

/* The main crossing lies between `cell` and the next one along the minor axis; the side crossing, between the cell one
 * step before `cell` and it. */
typedef struct {
    int32_t cell;
    float weight, along; /* `along` is NaN for a crossing that is out of reach or does not exist */
    float side_weight, side_along;
} Step;

/* Rows come in fours with one latitude, so that a tile of cells shares its rays. */
PORTABLE Metric metric_at_row(Metric metric, int32_t row)
{
    if (metric.latitude_per_row != 0) {
        float widening = 1 / max_f(cosf(metric.latitude + metric.latitude_per_row * ((float)(row & ~3) + 1.5f)), 1e-4f);
        metric.per_east[0] *= widening;
        metric.per_east[1] *= widening;
    }
    return metric;
}

PORTABLE Metric metric_at_cell(const Metric *scene, int32_t column, int32_t row)
{
    Metric metric = metric_at_row(*scene, row);
    if (!scene->changes)
        return metric;
    UNROLL
    for (int axis = 0; axis < 2; axis++) {
        float half = scene->middle[axis] + 0.5f;
        float out = clamp_f((float)(axis ? row : column) - scene->middle[axis], -half, half);
        UNROLL
        for (int i = 0; i < 2; i++) {
            metric.per_east[i] += out * (scene->slope[axis][i] + out * scene->bend[axis][i]);
            metric.per_north[i] += out * (scene->slope[axis][2 + i] + out * scene->bend[axis][2 + i]);
        }
    }
    return metric;
}

/* (east, north) is of unit length. */
PORTABLE Heading walk_heading(const Metric *metric, float east, float north)
{
    float x = metric->per_east[0] * east + metric->per_north[0] * north;
    float y = metric->per_east[1] * east + metric->per_north[1] * north;
    bool x_major = fabsf(x) > fabsf(y);
    float major = x_major ? x : y, minor = x_major ? y : x, slope = fabsf(minor / major);
    Heading heading = {x_major, major < 0 ? -1 : 1, minor < 0 ? -1 : 1,
                       slope < 1e-6f       ? 0
                       : slope > 1 - 1e-6f ? 1
                                           : slope,
                       1 / fabsf(major)};
    return heading;
}

/* From a cell's centre, with no limits; the strides are those of the axes, in whatever array is walked. */
PORTABLE Walk walk_along(Heading heading, int32_t major_stride, int32_t minor_stride)
{
    Walk walk;
    memset(&walk, 0, sizeof walk);
    walk.heading = heading;
    walk.major_stride = heading.major_sign * major_stride;
    walk.minor_stride = heading.minor_sign * minor_stride;
    walk.inverse_slope = 1 / max_f(heading.slope, 1e-20f);
    walk.reach = INFINITY;
    return walk;
}

/* Moves `line` and `past` to count in the direction of `sign`, and gives the span of the raster from there. */
PORTABLE void face_axis(int sign, int32_t size, int32_t *line, float *past, float span[2])
{
    if (sign < 0 && *past > 0) {
        *line += 1;
        *past = 1 - *past;
    }
    span[0] = (float)(sign > 0 ? TERRAIN_PAD - *line : *line - (TERRAIN_PAD + size - 1));
    span[1] = span[0] + (float)(size - 1);
}

/* `margin` keeps the steps that matter to observers up to that many cells from this one. */
PORTABLE Walk walk_from(const Terrain *terrain, const Observer *observer, Heading heading, float max_distance,
                        int margin)
{
    bool x_major = heading.x_major;
    int32_t x = observer->x + TERRAIN_PAD, y = observer->y - terrain->first_row + TERRAIN_PAD;
    Walk walk = walk_along(heading, x_major ? 1 : terrain->pitch, x_major ? terrain->pitch : 1);
    walk.major = x_major ? x : y;
    walk.minor = x_major ? y : x;
    walk.major_past = x_major ? observer->past[0] : observer->past[1];
    walk.minor_past = x_major ? observer->past[1] : observer->past[0];
    float ahead[2], aside[2];
    face_axis(heading.major_sign, x_major ? terrain->columns : terrain->rows, &walk.major, &walk.major_past, ahead);
    face_axis(heading.minor_sign, x_major ? terrain->rows : terrain->columns, &walk.minor, &walk.minor_past, aside);
    walk.origin = (uint32_t)(x_major ? walk.minor : walk.major) * (uint32_t)terrain->pitch +
                  (uint32_t)(x_major ? walk.major : walk.minor);
    walk.reach = max_distance / heading.step_length * (1 + 1e-6f);

    float slack = (float)margin, too_far = 4.0f * (float)TERRAIN_MOST_SIDE;
    float first = max_f(ahead[0] - slack, (aside[0] - slack - 2) * walk.inverse_slope);
    float last = min_f(ahead[1] + slack, (aside[1] + slack + 2) * walk.inverse_slope + 1);
    walk.first = (int32_t)clamp_f(first, 1, too_far);
    walk.last = (int32_t)clamp_f(min_f(last, walk.reach + 2), 0, too_far);
    if (aside[1] + slack < 0)
        walk.last = 0;
    return walk;
}

/* How many minor lines the ray has reached by the end of a step. */
PORTABLE float walk_lines(const Walk *walk, float along)
{
    return floorf(fmaf(max_f(along, 0), walk->heading.slope, walk->minor_past) + WALK_SNAP);
}

PORTABLE Step walk_step(const Walk *walk, int32_t step)
{
    float along = (float)step - walk->major_past, before = (float)(step - 1) - walk->major_past;
    float lines = walk_lines(walk, along), weight = fmaf(along, walk->heading.slope, walk->minor_past) - lines;
    float side_along = (lines - walk->minor_past) * walk->inverse_slope;
    bool has_side = weight >= WALK_SNAP && lines > walk_lines(walk, before);
    Step made = {(int32_t)(walk->origin + (uint32_t)step * (uint32_t)walk->major_stride +
                           (uint32_t)(int32_t)lines * (uint32_t)walk->minor_stride),
                 weight < WALK_SNAP ? 0 : weight, along <= walk->reach ? along : NAN,
                 clamp_f(side_along - before, 0, 1 - 1e-6f), has_side && side_along <= walk->reach ? side_along : NAN};
    return made;
}

PORTABLE float walk_drop(const Walk *walk, float along)
{
    return walk->drop * along * along;
}

/* Both are NaN where there is no crossing. */
PORTABLE float main_height(const float *heights, const Walk *walk, Step step)
{
    return lerp_f(heights[step.cell], heights[step.cell + walk->minor_stride], step.weight) -
           walk_drop(walk, step.along);
}

PORTABLE float side_height(const float *heights, const Walk *walk, Step step)
{
    return lerp_f(heights[step.cell - walk->major_stride], heights[step.cell], step.side_weight) -
           walk_drop(walk, step.side_along);
}

/* The greater of `rise` and the rises from `z` to a step's crossings. */
PORTABLE float step_rise(const float *heights, const Walk *walk, Step step, float z, float rise)
{
    rise = max_f((side_height(heights, walk, step) - z) * quick_inverse(step.side_along), rise);
    return max_f((main_height(heights, walk, step) - z) * quick_inverse(step.along), rise);
}

/* For observers who share their steps: the rises to a step's crossings, as weighted sums of heights above the eye. */
typedef struct __attribute__((aligned(16))) {
    float own, next;           /* the main crossing's two cells */
    float side_own, side_next; /* the side crossing's: the same `own`, and the `next` of the step before */
} StepWeights;

PORTABLE StepWeights step_weights(Step step)
{
    float per_main = quick_inverse(step.along), per_side = quick_inverse(step.side_along);
    StepWeights weights = {(1 - step.weight) * per_main, step.weight * per_main, step.side_weight * per_side,
                           (1 - step.side_weight) * per_side};
    return weights;
}

PORTABLE float main_rise(StepWeights weights, float own, float next)
{
    return fmaf(own, weights.own, next * weights.next);
}

PORTABLE float side_rise(StepWeights weights, float own, float before)
{
    return fmaf(own, weights.side_own, before * weights.side_next);
}

/* The low corner, in the padded terrain, of the box of `steps` + 2 cells a side that those steps touch. */
PORTABLE void walk_box(const Walk *walk, int32_t step, int32_t steps, int32_t *x, int32_t *y)
{
    int32_t lines = (int32_t)walk_lines(walk, (float)(step - 1) - walk->major_past);
    int32_t across = (int32_t)ceilf((float)steps * walk->heading.slope) + 1;
    int32_t major = walk->heading.major_sign > 0 ? walk->major + step - 1 : walk->major - (step - 1 + steps);
    int32_t minor = walk->heading.minor_sign > 0 ? walk->minor + lines : walk->minor - (lines + across);
    *x = walk->heading.x_major ? major : minor;
    *y = walk->heading.x_major ? minor : major;
}

/* Where a line of this rise is lowest within those steps. */
PORTABLE float walk_lowest_along(const Walk *walk, int32_t step, int32_t steps, float rise)
{
    return max_f((float)(rise < 0 ? step - 1 + steps : step - 1) - walk->major_past, 0);
}

/* A place on a walk, which starts as {walk.first}. */
typedef struct {
    int32_t step, level;
} Seeker;

/* Past the stretch of its level. Stretches nest, and it takes a longer one where one begins. */
PORTABLE void seeker_pass(Seeker *seeker, const Walk *walk, int32_t top_level)
{
    int32_t steps = STRETCH_STEPS << seeker->level;
    seeker->step += steps;
    seeker->level += seeker->level < top_level && !((seeker->step - walk->first) & steps);
}

/* Skips to the next stretch of level 0 where something may stand above the line from `z`. False if there is none. */
PORTABLE bool walk_seek(const Terrain *terrain, const float *ceilings, const Walk *walk, float z, float rise,
                        Seeker *seeker)
{
    int32_t last = walk->last;
    if (rise > 0)
        last = (int32_t)clamp_f((terrain_top(terrain, ceilings) - z) / rise * 1.001f + 2, 0, (float)last);
    while (seeker->step <= last) {
        int32_t x, y, level = seeker->level, steps = STRETCH_STEPS << level;
        walk_box(walk, seeker->step, steps, &x, &y);
        float ceiling = ceiling_entry(ceilings, terrain->levels[level], x >> level, y >> level) -
                        walk_drop(walk, walk_lowest_along(walk, seeker->step, steps, 0));
        if (ceiling - z <= rise * walk_lowest_along(walk, seeker->step, steps, rise))
            seeker_pass(seeker, walk, terrain->level_count - 1);
        else if (level > 0)
            seeker->level--;
        else
            return true;
    }
    return false;
}
