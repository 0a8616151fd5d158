/* Exact horizons for observers on a block of the scene's centres. Those of one tile cross the same lines with the same
 * weights, so they walk as one beam, whose way is worked out once. */
#pragma once

#include "kernels/sky/horizon.h"

enum {
    BEAM_WIDTH = 8,
    BEAM_HEIGHT = 4,
    BEAM_MARGIN = BEAM_WIDTH / 2, /* no cell is farther from the middle one, whose walk is followed */
};

/* Launched over beam_count(). */
KERNEL_DECLARE(beam_horizons, Horizons);

/* The scene's column (axis 0) or row (axis 1) where the chunk begins. */
PORTABLE int32_t chunk_corner(const SiteChunk *chunk, int axis)
{
    return chunk->start[axis] + (int32_t)rint(chunk->to_local.m[axis][3]);
}

/* Beams are aligned to the scene's rows, as the latitudes are. */
PORTABLE int64_t beam_count(const SiteChunk *chunk)
{
    return divide_up(chunk->size[0], BEAM_WIDTH) *
           divide_up(chunk->size[1] + (chunk_corner(chunk, 1) & (BEAM_HEIGHT - 1)), BEAM_HEIGHT);
}

PORTABLE Observer beam_middle(const SiteChunk *chunk, int64_t number)
{
    int32_t across = (int32_t)divide_up(chunk->size[0], BEAM_WIDTH);
    Observer middle = {chunk_corner(chunk, 0) + (int32_t)number % across * BEAM_WIDTH + BEAM_WIDTH / 2,
                       (chunk_corner(chunk, 1) & -BEAM_HEIGHT) + (int32_t)number / across * BEAM_HEIGHT +
                           BEAM_HEIGHT / 2};
    return middle;
}

/* The site of a beam's cell, and its height. Where there is no answer: -1, and a height above everything. */
PORTABLE int64_t beam_slot(const Survey *survey, const Observer *middle, int x, int y, float *z)
{
    const SiteChunk *chunk = &survey->chunk;
    int32_t column = middle->x - BEAM_WIDTH / 2 + x - chunk_corner(chunk, 0);
    int32_t row = middle->y - BEAM_HEIGHT / 2 + y - chunk_corner(chunk, 1);
    int64_t slot = (int64_t)row * chunk->size[0] + column;
    bool asked = row >= 0 && row < chunk->size[1] && column < chunk->size[0] && !isnan(survey->observers[slot].z);
    *z = asked ? survey->observers[slot].z : -TERRAIN_VOID;
    return asked ? slot : -1;
}

/* From the middle cell, in the terrain's arrays. */
PORTABLE int32_t beam_cell_offset(const Terrain *terrain, int x, int y)
{
    return (y - BEAM_HEIGHT / 2) * terrain->pitch + x - BEAM_WIDTH / 2;
}

/* The ceiling of level 0 over the middle cell's stretch. */
PORTABLE int32_t stretch_corner(const Terrain *terrain, const Walk *walk, int32_t step)
{
    int32_t x, y;
    walk_box(walk, step, STRETCH_STEPS, &x, &y);
    return y * terrain->pitch + x;
}

/* Over the whole beam's stretch of a level from 1 up. A short one's box, with the margin, needs the next level's entry.
 */
PORTABLE float beam_ceiling(const Terrain *terrain, const Walk *walk, int32_t step, int level)
{
    int32_t x, y, wider = min_i(level + (level < 3), terrain->level_count - 1);
    walk_box(walk, step, STRETCH_STEPS << level, &x, &y);
    return ceiling_entry(terrain->ceilings, terrain->levels[wider], (x - BEAM_WIDTH / 2) >> wider,
                         (y - BEAM_HEIGHT / 2) >> wider);
}
