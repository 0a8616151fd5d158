/* The walk of a beam (beam.h) along one azimuth, for both backends. Steps, crossings and rises are those of walk.h.
 *
 * Each cell has a sight line, from its eye through the highest crossing that it has met. The line only ever rises, and
 * what lies below it cannot change the horizon. So the walk goes outwards, and skips whatever a ceiling (terrain.h)
 * shows to lie below the lines.
 *
 *                                      . '   one cell's sight line
 *                                . '
 *                          . '        _ . - '   the beam's floor, a line below all its sight lines
 *                    .___     _ . - '
 *              . '   |   |- '       ___
 *     eye o__________|   |_________|   |_____
 *         |----|----|----|----|----|----|----|----|     stretches, of 4 steps
 *         |-------------------|-------------------|     legs, of 4 stretches
 *
 * 1. meet_leg tests the ceiling of each of a leg's stretches against each cell's own line.
 * 2. A stretch that reaches above a line is marched: its crossings are worked out, and may raise the line.
 * 3. beam_floor sums up the lines, and next_leg finds the next leg whose ceiling is above that floor. Only this search
 *    differs between beam_cpu.c and beam_cuda.cu.
 *
 * Under a canopy the same walk runs again, over the crowns' ceilings and from the ground's horizon. A march then notes
 * the elevations that crowns shade (crowns.h), and the line rises as far as that shade is unbroken. */
#pragma once

#include "kernels/math/warp.h"
#include "kernels/sky/beam.h"

#if defined __AVX2__ && !defined __CUDACC__
#include <immintrin.h>
#endif

enum { LEG_LEVEL = 2, LEG_STRETCHES = 1 << LEG_LEVEL, LEG_STEPS = LEG_STRETCHES * STRETCH_STEPS };

/* ---- A tile, along one azimuth ---- */

typedef struct {
    int32_t column, row; /* where it begins in the chunk */
    int across_bits, azimuth;
    float *tangents;       /* the azimuth's */
    float lowest, top;     /* the azimuth's lowest tangent, and the ceiling over the whole terrain */
    float per_step_length; /* from a rise to a tangent */
    float pace[2];         /* cells per step, along x and y */
    int32_t middle[2];     /* of its first beam, in the scene */
    Walk walk;             /* from there */
} Tile;

DEVICE const float *ceilings_of(const Terrain *terrain, bool of_crowns)
{
    return of_crowns ? terrain->crown_ceilings : terrain->ceilings;
}

DEVICE Tile tile_along(const Horizons *args, int32_t number, int azimuth, bool of_crowns)
{
    const SkyChunk *sky = &args->sky;
    const Terrain *terrain = &sky->land.terrain;
    Tiling tiling = tiling_of(sky);
    Tile tile;
    tile.column = number % tiling.across * tiling.width;
    tile.row = number / tiling.across * tiling.height + tiling.first_row;
    tile.across_bits = tiling.across_bits;
    tile.azimuth = azimuth;
    tile.tangents = args->tangents + azimuth * sky->chunk.count;
    tile.lowest = args->azimuths[azimuth].lowest;
    tile.top = terrain_top(terrain, ceilings_of(terrain, of_crowns));
    tile.middle[0] = chunk_corner(&sky->chunk, 0) + tile.column + BEAM_WIDTH / 2;
    tile.middle[1] = chunk_corner(&sky->chunk, 1) + tile.row + BEAM_HEIGHT / 2;

    Observer middle = {tile.middle[0], tile.middle[1]};
    Metric metric = metric_at_row(sky->land.metric, middle.y);
    Heading heading = walk_heading(&metric, args->azimuths[azimuth].east, args->azimuths[azimuth].north);
    float major = (float)heading.major_sign, minor = (float)heading.minor_sign * heading.slope;
    tile.pace[0] = heading.x_major ? major : minor;
    tile.pace[1] = heading.x_major ? minor : major;
    tile.per_step_length = 1 / heading.step_length;
    tile.walk = walk_from(terrain, &middle, heading, sky->land.max_distance, 0);
    return tile;
}

/* Where a beam is, and what it must walk. */
typedef struct __attribute__((aligned(16))) {
    int32_t right, down; /* cells from its tile's first beam */
    int32_t start, end;  /* the steps between which it can meet the terrain; `start` begins a leg */
} Route;

/* The legs of a route stay within the terrain's padding. */
DEVICE Route beam_route(const Landscape *land, const Tile *tile, int number)
{
    Route route = {(number & ((1 << tile->across_bits) - 1)) * BEAM_WIDTH, (number >> tile->across_bits) * BEAM_HEIGHT};
    Observer middle = {tile->middle[0] + route.right, tile->middle[1] + route.down};
    Walk walk = walk_from(&land->terrain, &middle, tile->walk.heading, land->max_distance, BEAM_WIDTH / 2);
    if (walk.first <= walk.last) {
        route.start = (walk.first - 1) / LEG_STEPS * LEG_STEPS;
        route.end = walk.last;
    }
    return route;
}

/* ---- Legs ---- */

/* A step's crossings, as crossing_span takes them. NaN where there is none. */
typedef struct __attribute__((aligned(16))) {
    float weight, per_along, side_weight, per_side_along;
} CrownStep;

/* Steps of a tile's walk. Entry 0 is where the leg starts: the last step of the leg before, or the eye. */
typedef struct {
    union {
        StepWeights ground[LEG_STEPS + 1];
        CrownStep crowns[LEG_STEPS + 1];
    };
    int32_t corners[LEG_STRETCHES];          /* each stretch's entry among the ceilings of level 0 */
    int32_t unused[3], cells[LEG_STEPS + 1]; /* aligned so that one load reads a stretch's */
} Leg;

/* Fills entry `i` of the leg from `start`. */
DEVICE void lay_out_step(const Terrain *terrain, const Walk *walk, int32_t start, int i, bool of_crowns, Leg *leg)
{
    Step step = walk_step(walk, start + i);
    CrownStep crown = {step.weight, step.along == 0 ? PER_ALONG_AT_EYE : quick_inverse(step.along), step.side_weight,
                       quick_inverse(step.side_along)};
    leg->cells[i] = step.cell;
    if (of_crowns)
        leg->crowns[i] = crown;
    else
        leg->ground[i] = step_weights(step);
    if (i % STRETCH_STEPS == 1) {
        int32_t x, y;
        walk_box(walk, start + i, STRETCH_STEPS, &x, &y);
        leg->corners[i / STRETCH_STEPS] = (int32_t)((uint32_t)y * (uint32_t)terrain->pitch + (uint32_t)x);
    }
}

/* ---- A beam ---- */

/* The cells of a beam that one thread walks. The loops over them vanish on a GPU, and are vectors on the CPU. */
#ifdef __CUDACC__
enum { OWN_COLUMNS = 1, OWN_ROWS = 1 };
#else
enum { OWN_COLUMNS = BEAM_WIDTH, OWN_ROWS = BEAM_HEIGHT };
#endif

#define ABOVE_ALL 1e25f /* the z and the rise of a cell that has no answer, so that it asks for no march */

/* One thread's part of a beam. */
typedef struct {
    float z[OWN_ROWS][OWN_COLUMNS], rise[OWN_ROWS][OWN_COLUMNS]; /* the sight lines */
    Route route;
    int32_t slot;             /* of the first own cell, in the chunk */
    int32_t widths[OWN_ROWS]; /* how many of the chunk's cells each row has, from there on */

    /* The terrain's arrays, moved so that a Leg's entries serve that cell. */
    const float *ceilings, *heights, *next_heights; /* the next cell is one further along the minor axis */
    const Tree *trees, *next_trees;

    Shade shades[OWN_ROWS][OWN_COLUMNS];
} Beam;

/* At most a row of own cells. */
DEVICE void copy_row(float *to, const float *from, int32_t count)
{
    if (count >= OWN_COLUMNS) {
        VECTORIZE
        for (int x = 0; x < OWN_COLUMNS; x++)
            to[x] = from[x];
    } else {
        for (int x = 0; x < count; x++)
            to[x] = from[x];
    }
}

/* (own_x, own_y) is the thread's first cell in the beam. The lines start from the horizons that are known already. */
DEVICE void beam_begin(const Horizons *args, const Tile *tile, Route route, int own_x, int own_y, bool of_crowns,
                       Beam *beam)
{
    const SiteChunk *chunk = &args->sky.chunk;
    const Terrain *terrain = &args->sky.land.terrain;
    int32_t offset = (route.down + own_y - BEAM_HEIGHT / 2) * terrain->pitch + route.right + own_x - BEAM_WIDTH / 2;
    int32_t column = tile->column + route.right + own_x, row = tile->row + route.down + own_y;
    beam->route = route;
    beam->slot = row * chunk->size[0] + column;
    beam->ceilings = ceilings_of(terrain, of_crowns) + offset;
    beam->heights = terrain->heights + offset;
    beam->next_heights = beam->heights + tile->walk.minor_stride;
    beam->trees = of_crowns ? terrain->trees + offset : NULL;
    beam->next_trees = of_crowns ? beam->trees + tile->walk.minor_stride : NULL;

    float step_length = tile->walk.heading.step_length;
    for (int y = 0; y < OWN_ROWS; y++) {
        int32_t slot = beam->slot + y * chunk->size[0];
        beam->widths[y] = (uint32_t)(row + y) < (uint32_t)chunk->size[1] ? chunk->size[0] - column : 0;
        float z[OWN_COLUMNS], known[OWN_COLUMNS];
        VECTORIZE
        for (int x = 0; x < OWN_COLUMNS; x++) {
            z[x] = NAN;
            known[x] = tile->lowest;
        }
        copy_row(z, args->sky.eyes + slot, beam->widths[y]);
        if (of_crowns || args->resumes)
            copy_row(known, tile->tangents + slot, beam->widths[y]);
        VECTORIZE
        for (int x = 0; x < OWN_COLUMNS; x++) {
            beam->z[y][x] = isnan(z[x]) ? ABOVE_ALL : z[x];
            beam->rise[y][x] = isnan(z[x]) ? ABOVE_ALL : (of_crowns ? max_f(known[x], 0) : known[x]) * step_length;
        }
        for (int x = 0; of_crowns && x < OWN_COLUMNS; x++) {
            Shade shade = {crowns_of(args, tile->azimuth, slot + x), tile->per_step_length, beam->rise[y][x],
                           span_none()};
            beam->shades[y][x] = shade;
        }
    }
}

DEVICE void beam_end(const Horizons *args, const Tile *tile, bool of_crowns, Beam *beam)
{
    float per_step_length = tile->per_step_length;
    for (int y = 0; y < OWN_ROWS; y++) {
        if (of_crowns) {
            for (int x = 0; x < OWN_COLUMNS; x++)
                shade_flush(&beam->shades[y][x]);
            continue;
        }
        float tangents[OWN_COLUMNS];
        VECTORIZE
        for (int x = 0; x < OWN_COLUMNS; x++)
            tangents[x] = beam->rise[y][x] * per_step_length;
        copy_row(tile->tangents + (beam->slot + y * args->sky.chunk.size[0]), tangents, beam->widths[y]);
    }
}

/* ---- Meeting a leg, on the ground ---- */

/* Each is 0 or -1. */
DEVICE bool any_column(const int32_t marks[OWN_COLUMNS])
{
#if defined __AVX2__ && !defined __CUDACC__
    return _mm256_movemask_ps(_mm256_loadu_ps((const float *)marks));
#else
    int32_t any = 0;
    for (int x = 0; x < OWN_COLUMNS; x++)
        any |= marks[x];
    return any;
#endif
}

/* A side crossing lies between a step's own cell and the next cell of the step before. */
DEVICE void march_ground(const int32_t *cells, const StepWeights *steps, ptrdiff_t pitch, Beam *__restrict beam)
{
    bool needs_before = OWN_COLUMNS > 1 || !isnan(steps[1].side_own); /* a GPU is short of loads */
    UNROLL
    for (int y = 0; y < OWN_ROWS; y++) {
        const float *heights = beam->heights + y * pitch, *next_heights = beam->next_heights + y * pitch;
        VECTORIZE
        for (int x = 0; x < OWN_COLUMNS; x++) {
            float z = beam->z[y][x], rise = beam->rise[y][x];
            float before = (needs_before ? (next_heights + cells[0])[x] : z) - z;
            UNROLL
            for (int i = 1; i <= STRETCH_STEPS; i++) {
                float own = (heights + cells[i])[x] - z, next = (next_heights + cells[i])[x] - z;
                rise = max_f(side_rise(steps[i], own, before), max_f(main_rise(steps[i], own, next), rise));
                before = next;
            }
            beam->rise[y][x] = rise;
        }
    }
}

DEVICE void meet_ground(const Leg *leg, int32_t start, ptrdiff_t pitch, Beam *__restrict beam)
{
    /* All are read before any march, so that a GPU waits only once. A falling line is lowest at a stretch's far end,
     * which comes to the same as a higher ceiling at its near end. */
    float above_eye[LEG_STRETCHES][OWN_ROWS][OWN_COLUMNS];
    UNROLL
    for (int i = 0; i < LEG_STRETCHES; i++)
        for (int y = 0; y < OWN_ROWS; y++) {
            VECTORIZE
            for (int x = 0; x < OWN_COLUMNS; x++)
                above_eye[i][y][x] = (beam->ceilings + y * pitch + leg->corners[i])[x] -
                                     fmaf(min_f(beam->rise[y][x], 0), STRETCH_STEPS, beam->z[y][x]);
        }
    UNROLL
    for (int i = 0; i < LEG_STRETCHES; i++) {
        int32_t is_above[OWN_COLUMNS] = {0};
        float near = (float)start + (float)(i * STRETCH_STEPS);
        UNROLL
        for (int y = 0; y < OWN_ROWS; y++) {
            VECTORIZE
            for (int x = 0; x < OWN_COLUMNS; x++)
                is_above[x] |= -(int32_t)(above_eye[i][y][x] > beam->rise[y][x] * near);
        }
        if (any_column(is_above) && i * STRETCH_STEPS < beam->route.end - start)
            march_ground(leg->cells + i * STRETCH_STEPS, leg->ground + i * STRETCH_STEPS, pitch, beam);
    }
}

/* ---- Meeting a leg, among crowns. Here no line falls. ---- */

/* A bit for each of a leg's stretches that reaches above a line in row `y` of the own cells. */
DEVICE uint32_t stretches_above(const Leg *leg, int32_t start, ptrdiff_t pitch, const Beam *beam, int y)
{
    uint32_t bits = 0;
    UNROLL
    for (int i = 0; i < LEG_STRETCHES; i++) {
        const float *ceilings = beam->ceilings + y * pitch + leg->corners[i];
        float near = (float)start + (float)(i * STRETCH_STEPS);
        int32_t is_above[OWN_COLUMNS];
        VECTORIZE
        for (int x = 0; x < OWN_COLUMNS; x++)
            is_above[x] = -(int32_t)(ceilings[x] - beam->z[y][x] > beam->rise[y][x] * near);
        bits |= (uint32_t)(any_column(is_above) && i * STRETCH_STEPS < beam->route.end - start) << i;
    }
    return bits;
}

/* For row `y` of the own cells, as crown_stretch does for a site that walks alone. True if a line has risen. */
DEVICE bool march_crowns(const int32_t *cells, const CrownStep *steps, ptrdiff_t pitch, float trunk_share, int y,
                         Beam *beam)
{
    Tree own[STRETCH_STEPS + 1][OWN_COLUMNS], next[STRETCH_STEPS + 1][OWN_COLUMNS];
    UNROLL
    for (int i = 0; i <= STRETCH_STEPS; i++)
        for (int x = 0; x < OWN_COLUMNS; x++) {
            own[i][x] = (beam->trees + y * pitch + cells[i])[x];
            next[i][x] = (beam->next_trees + y * pitch + cells[i])[x];
        }
    float lows[STRETCH_SPANS][OWN_COLUMNS], highs[STRETCH_SPANS][OWN_COLUMNS], highest[OWN_COLUMNS] = {0};
    UNROLL
    for (int i = 0; i < STRETCH_SPANS; i++) {
        bool is_side = i % 2;
        CrownStep step = steps[(i + 1) / 2];
        const Tree *one = is_side ? next[i / 2] : own[i / 2], *other = is_side ? own[i / 2 + 1] : next[i / 2];
        float weight = is_side ? step.side_weight : step.weight;
        float per_along = is_side ? step.per_side_along : step.per_along;
        VECTORIZE
        for (int x = 0; x < OWN_COLUMNS; x++) {
            Span span = crossing_span(one + x, other + x, weight, per_along, trunk_share, beam->z[y][x]);
            lows[i][x] = span.low;
            highs[i][x] = span.high;
            highest[x] = max_f(highs[i][x], highest[x]);
        }
    }
    bool has_risen = false;
    for (int x = 0; x < OWN_COLUMNS; x++) {
        if (OWN_COLUMNS > 1 && highest[x] <= beam->rise[y][x]) /* marched only for the sake of its row */
            continue;
        Span spans[STRETCH_SPANS];
        UNROLL
        for (int i = 0; i < STRETCH_SPANS; i++) {
            spans[i].low = lows[i][x];
            spans[i].high = highs[i][x];
        }
        shade_stretch(&beam->shades[y][x], spans);
        has_risen |= beam->shades[y][x].shaded_to > beam->rise[y][x];
        beam->rise[y][x] = beam->shades[y][x].shaded_to;
    }
    return has_risen;
}

/* Crowns are slow to march, so each row takes only the stretches that it needs itself. On a GPU, the lanes of a warp
 * then march different ones at the same time. */
DEVICE void meet_crowns(const Leg *leg, int32_t start, ptrdiff_t pitch, float trunk_share, Beam *beam)
{
    for (int y = 0; y < OWN_ROWS; y++)
        for (uint32_t needed = stretches_above(leg, start, pitch, beam, y); needed;) {
            int first = count_ones_u32(~needed & (needed - 1)) * STRETCH_STEPS;
            needed &= needed - 1;
            if (march_crowns(leg->cells + first, leg->crowns + first, pitch, trunk_share, y, beam) && needed)
                needed &= stretches_above(leg, start, pitch, beam, y);
        }
}

DEVICE void meet_leg(const Landscape *land, const Leg *leg, int32_t start, bool of_crowns, Beam *beam)
{
    if (of_crowns)
        meet_crowns(leg, start, land->terrain.pitch, land->trunk_share, beam);
    else
        meet_ground(leg, start, land->terrain.pitch, beam);
}

/* ---- What the search for the next leg goes by ---- */

/* From `step` on, this line is below all of a beam's: it starts at the lowest, and rises as the slowest does. */
typedef struct {
    int32_t step;
    float height, rise;
} Floor;

DEVICE Floor beam_floor(const Beam *beam, int32_t step)
{
    float heights[OWN_COLUMNS], rises[OWN_COLUMNS];
    UNROLL
    for (int y = 0; y < OWN_ROWS; y++) {
        VECTORIZE
        for (int x = 0; x < OWN_COLUMNS; x++) {
            float rise = beam->rise[y][x], height = fmaf(rise, (float)step, beam->z[y][x]);
            heights[x] = y ? min_f(height, heights[x]) : height;
            rises[x] = y ? min_f(rise, rises[x]) : rise;
        }
    }
    Floor lowest = {step, heights[0], rises[0]};
    for (int x = 1; x < OWN_COLUMNS; x++) {
        lowest.height = min_f(heights[x], lowest.height);
        lowest.rise = min_f(rises[x], lowest.rise);
    }
#ifdef __CUDACC__
    lowest.height = lanes_min_f(lowest.height);
    lowest.rise = lanes_min_f(lowest.rise);
#endif
    return lowest;
}

/* Anywhere in so many steps after `start`. */
DEVICE bool is_above_floor(float ceiling, Floor lowest, int32_t start, int32_t steps)
{
    return ceiling - lowest.height > lowest.rise * (float)(start - lowest.step + (lowest.rise < 0 ? steps : 0));
}

/* Whether anything from `start` on may be above the floor. */
DEVICE bool beam_goes_on(const Tile *tile, const Beam *beam, Floor lowest, int32_t start)
{
    return start < beam->route.end && is_above_floor(tile->top, lowest, start, beam->route.end);
}

/* Over the cells up to 2.5 · 2^level from where the beam's middle is at `step`. That covers what the beam touches
 * within 2.5 · 2^level - 4 steps of there. */
DEVICE float ceiling_around(const Terrain *terrain, const Tile *tile, const Beam *beam, int32_t step, int level,
                            bool of_crowns)
{
    int32_t to_corner = TERRAIN_PAD - (5 << level) / 2;
    int32_t x = tile->middle[0] + beam->route.right + to_corner + (int32_t)floorf((float)step * tile->pace[0]);
    int32_t y = tile->middle[1] + beam->route.down + to_corner + (int32_t)floorf((float)step * tile->pace[1]);
    return ceiling_entry(ceilings_of(terrain, of_crowns), terrain->levels[level], x >> level,
                         (y - terrain->first_row) >> level);
}

/* Two small squares fit a leg far better than one large one. */
DEVICE float leg_ceiling(const Terrain *terrain, const Tile *tile, const Beam *beam, int32_t start, bool of_crowns)
{
    return max_f(ceiling_around(terrain, tile, beam, start + LEG_STEPS / 4, LEG_LEVEL, of_crowns),
                 ceiling_around(terrain, tile, beam, start + LEG_STEPS / 4 * 3, LEG_LEVEL, of_crowns));
}
