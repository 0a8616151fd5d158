/* Exact horizons for observers on a block of the scene's centres. Those of one tile cross the same lines with the same
 * weights, so they walk as one beam. The way is worked out once for a band of beams side by side.
 *
 *     band:  | beam 0 | beam 1 | ... | beam 31 |      each of 8 x 4 cells
 *
 * A step takes the walk to the next line of cell centres (walk.h). A stretch is a run of steps, and its ceiling is a
 * height that no ground on it exceeds (terrain.h). A beam skips a stretch only if the ceiling is below every one of its
 * cells' sight lines, so skipping changes no horizon. Crowns are those of trees (crowns.h). */
#pragma once

#include "kernels/sky/horizon.h"

enum {
    BEAM_WIDTH = 8,
    BEAM_HEIGHT = 4,
    BAND_BEAMS = 32,
    BEAM_MARGIN = BEAM_WIDTH / 2, /* no cell is farther from the middle one, whose walk is followed */
};

/* Launched over band_count(). */
KERNEL_DECLARE(beam_horizons, Horizons);
KERNEL_DECLARE(beam_crowns, Horizons); /* after the tangents */

/* The scene's column (axis 0) or row (axis 1) where the chunk begins. */
PORTABLE int32_t chunk_corner(const SiteChunk *chunk, int axis)
{
    return chunk->start[axis] + (int32_t)rint(chunk->to_local.m[axis][3]);
}

/* Bands are aligned to the scene's rows, as the latitudes are. */
PORTABLE int64_t band_count(const SiteChunk *chunk)
{
    return divide_up(chunk->size[0], BAND_BEAMS * BEAM_WIDTH) *
           divide_up(chunk->size[1] + (chunk_corner(chunk, 1) & (BEAM_HEIGHT - 1)), BEAM_HEIGHT);
}

typedef struct {
    int32_t x, y;        /* the middle cell of its first beam, in the scene */
    int32_t column, row; /* where it begins in the chunk */
    int beam_count;
} Band;

PORTABLE Band band_at(const SiteChunk *chunk, int64_t number)
{
    int32_t across = (int32_t)divide_up(chunk->size[0], BAND_BEAMS * BEAM_WIDTH);
    Band band;
    band.column = (int32_t)number % across * BAND_BEAMS * BEAM_WIDTH;
    band.row = (int32_t)number / across * BEAM_HEIGHT - (chunk_corner(chunk, 1) & (BEAM_HEIGHT - 1));
    band.x = chunk_corner(chunk, 0) + band.column + BEAM_WIDTH / 2;
    band.y = chunk_corner(chunk, 1) + band.row + BEAM_HEIGHT / 2;
    band.beam_count = min_i((chunk->size[0] - band.column + BEAM_WIDTH - 1) / BEAM_WIDTH, BAND_BEAMS);
    return band;
}

PORTABLE Walk beam_walk(const SkyChunk *sky, const Band *band, int beam, Heading heading)
{
    Observer middle = {band->x + beam * BEAM_WIDTH, band->y};
    return walk_from(&sky->land.terrain, &middle, heading, sky->land.max_distance, BEAM_MARGIN);
}

/* The entry in the chunk's arrays of a band's cell, which may overhang. */
PORTABLE int32_t band_slot(const SiteChunk *chunk, const Band *band, int x, int y)
{
    return (band->row + y) * chunk->size[0] + band->column + x;
}

/* The height of the eye there; above everything, where there is no answer. */
PORTABLE float band_eye(const SkyChunk *sky, const Band *band, int x, int y)
{
    const SiteChunk *chunk = &sky->chunk;
    bool inside = band->row + y >= 0 && band->row + y < chunk->size[1] && band->column + x < chunk->size[0];
    float z = inside ? sky->observers[band_slot(chunk, band, x, y)].z : NAN;
    return isnan(z) ? -TERRAIN_VOID : z;
}

PORTABLE bool eye_is_asked(float z)
{
    return !is_void(-z);
}

/* From the middle cell, in the terrain's arrays. */
PORTABLE int32_t beam_cell_offset(const Terrain *terrain, int x, int y)
{
    return (y - BEAM_HEIGHT / 2) * terrain->pitch + x - BEAM_WIDTH / 2;
}

/* For observers who share their steps: a step's crossings, as crown_span takes them. NaN where there is none. */
typedef struct __attribute__((aligned(16))) {
    float weight, per_along, side_weight, per_side_along;
} CrownStep;

/* Step 0 is the observer's own cell. */
PORTABLE CrownStep crown_step(Step step)
{
    CrownStep made = {step.weight, step.along == 0 ? PER_ALONG_AT_EYE : 1 / step.along, step.side_weight,
                      1 / step.side_along};
    return made;
}

DEVICE void shade_crossing(Tree one, Tree other, float weight, float per_along, float trunk_share, float z,
                           Span *before, Shade *shade)
{
    if (isnan(per_along))
        return;
    Span span = span_none();
    if (max_f(one.height, other.height) > 0) {
        span = crown_span(one, other, weight, per_along, trunk_share, z);
        shade_add(shade, *before, span);
    }
    *before = span;
}

/* As crown_stretch, with the `cells` and `steps` of the step before and of the stretch's own. A side crossing begins at
 * the cell where the main crossing before it ended. */
DEVICE void shade_stretch(const Tree *trees, const int32_t cells[STRETCH_STEPS + 1], int32_t minor_stride,
                          const CrownStep *steps, float trunk_share, float z, Shade *shade)
{
    Tree own[STRETCH_STEPS + 1], next[STRETCH_STEPS + 1];
    UNROLL
    for (int i = 0; i <= STRETCH_STEPS; i++) {
        own[i] = trees[cells[i]];
        next[i] = trees[cells[i] + minor_stride];
    }
    Span before = span_none();
    shade_crossing(own[0], next[0], steps[0].weight, steps[0].per_along, trunk_share, z, &before, shade);
    UNROLL
    for (int i = 1; i <= STRETCH_STEPS; i++) {
        CrownStep step = steps[i];
        shade_crossing(next[i - 1], own[i], step.side_weight, step.per_side_along, trunk_share, z, &before, shade);
        shade_crossing(own[i], next[i], step.weight, step.per_along, trunk_share, z, &before, shade);
    }
}

/* The ceiling of level 0 over the middle cell's stretch. */
PORTABLE int32_t stretch_corner(const Terrain *terrain, const Walk *walk, int32_t step)
{
    int32_t x, y;
    walk_box(walk, step, STRETCH_STEPS, &x, &y);
    return y * terrain->pitch + x;
}

/* Over a whole beam's stretch of a level from 1 up, given the middle cell's walk_box. A short one's box, with the
 * margin, needs the next level's entry. */
PORTABLE float beam_ceiling(const Terrain *terrain, const float *ceilings, int32_t x, int32_t y, int level)
{
    int32_t wider = min_i(level + (level < 3), terrain->level_count - 1);
    return ceiling_entry(ceilings, terrain->levels[wider], (x - BEAM_WIDTH / 2) >> wider,
                         (y - BEAM_HEIGHT / 2) >> wider);
}
