/* Beams on the CPU: the loops over a row of a beam's cells are vector instructions. */
#include "kernels/sky/beam.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

enum { KEPT_STRETCHES = 256, LEAST_SKIPPED_LEVEL = 3 };

typedef struct {
    float of[BEAM_HEIGHT][BEAM_WIDTH];
} __attribute__((aligned(32))) Cells;

/* Its cells are counted from the walk's origin, so that it serves every beam of a band. */
typedef struct {
    int32_t first, corner, cells[STRETCH_STEPS];
    StepWeights weights[STRETCH_STEPS];
    int32_t cell_before;
    CrownStep crown_steps[STRETCH_STEPS + 1]; /* from the step before */
} Stretch;

typedef struct {
    const Terrain *terrain;
    Walk walk;
    const float *ceilings;
    Cells z, rise;
    Shade *shades; /* of each cell, while the crowns are looked for; else NULL */
    float trunk_share;
} Beam;

static void lay_out_stretch(const Beam *beam, int32_t first, Stretch *stretch)
{
    uint32_t origin = beam->walk.origin - (uint32_t)beam_cell_offset(beam->terrain, 0, 0);
    stretch->first = first;
    stretch->corner = (int32_t)((uint32_t)stretch_corner(beam->terrain, &beam->walk, first) - origin);
    for (int i = 0; i < STRETCH_STEPS; i++) {
        Step step = walk_step(&beam->walk, first + i);
        stretch->cells[i] = (int32_t)((uint32_t)step.cell - origin);
        stretch->weights[i] = step_weights(step);
    }
    for (int i = 0; beam->shades && i <= STRETCH_STEPS; i++)
        stretch->crown_steps[i] = crown_step(walk_step(&beam->walk, first - 1 + i));
    if (beam->shades)
        stretch->cell_before = (int32_t)((uint32_t)walk_step(&beam->walk, first - 1).cell - origin);
}

/* `ceilings` has one for each cell, in rows of `pitch`, or with a `spread` of 0 one for all. */
static inline bool any_line_below(const Beam *beam, const float *ceilings, int spread, ptrdiff_t pitch, int32_t step,
                                  int32_t steps)
{
    float near = (float)(step - 1), far = (float)(step - 1 + steps);
    int below[BEAM_WIDTH] = {0}, any = 0;
    UNROLL
    for (int y = 0; y < BEAM_HEIGHT; y++) {
        VECTORIZE
        for (int x = 0; x < BEAM_WIDTH; x++) {
            float rise = beam->rise.of[y][x];
            below[x] |= -(ceilings[spread * (y * pitch + x)] - beam->z.of[y][x] > min_f(rise * near, rise * far));
        }
    }
#ifdef __AVX2__
    any = _mm256_movemask_ps(_mm256_loadu_ps((const float *)below));
#else
    for (int x = 0; x < BEAM_WIDTH; x++)
        any |= below[x];
#endif
    return any;
}

static inline void march_stretch(Beam *restrict beam, const Stretch *restrict stretch)
{
    const Walk *walk = &beam->walk;
    ptrdiff_t pitch = beam->terrain->pitch, back = -walk->major_stride, aside = walk->minor_stride;
    Cells before;
    UNROLL
    for (int i = 0; i < STRETCH_STEPS; i++) {
        const float *cells = beam->terrain->heights + (int32_t)(walk->origin + (uint32_t)stretch->cells[i]);
        StepWeights weights = stretch->weights[i];
        UNROLL
        for (int y = 0; y < BEAM_HEIGHT; y++) {
            const float *row = cells + y * pitch;
            VECTORIZE
            for (int x = 0; x < BEAM_WIDTH; x++) {
                float z = beam->z.of[y][x], own = row[x] - z, next = row[x + aside] - z;
                float side = side_rise(weights, own, i == 0 ? row[x + back] - z : before.of[y][x]);
                beam->rise.of[y][x] = max_f(side, max_f(main_rise(weights, own, next), beam->rise.of[y][x]));
                before.of[y][x] = next;
            }
        }
    }
}

/* For the cells whose lines are below their `ceilings`. */
static void march_crowns(Beam *beam, const Stretch *stretch, const float *ceilings)
{
    for (int y = 0; y < BEAM_HEIGHT; y++)
        for (int x = 0; x < BEAM_WIDTH; x++) {
            int32_t offset = y * beam->terrain->pitch + x;
            Shade *shade = &beam->shades[y * BEAM_WIDTH + x];
            if (!(ceilings[offset] - beam->z.of[y][x] > shade->shaded_to * (float)(stretch->first - 1)))
                continue;
            int32_t cells[STRETCH_STEPS + 1];
            for (int i = 0; i <= STRETCH_STEPS; i++)
                cells[i] = (int32_t)(beam->walk.origin + (uint32_t)(i ? stretch->cells[i - 1] : stretch->cell_before));
            shade_stretch(beam->terrain->trees + offset, cells, beam->walk.minor_stride, stretch->crown_steps,
                          beam->trunk_share, beam->z.of[y][x], shade);
            beam->rise.of[y][x] = shade->shaded_to;
        }
}

/* Marches the stretches from `first` up to `end`, but for those whose ceilings are below every line. */
static void meet_stretches(Beam *beam, Stretch *kept, int32_t first, int32_t end)
{
    const Terrain *terrain = beam->terrain;
    for (int32_t step = first; step < end; step += STRETCH_STEPS) {
        Stretch *stretch = &kept[(uint32_t)step / STRETCH_STEPS % KEPT_STRETCHES];
        if (stretch->first != step)
            lay_out_stretch(beam, step, stretch);
        const float *ceilings = beam->ceilings + (int32_t)(beam->walk.origin + (uint32_t)stretch->corner);
        if (!any_line_below(beam, ceilings, 1, terrain->pitch, step, STRETCH_STEPS))
            continue;
        if (beam->shades)
            march_crowns(beam, stretch, ceilings);
        else
            march_stretch(beam, stretch);
    }
}

static void walk_beam(Beam *beam, Stretch *kept)
{
    const Terrain *terrain = beam->terrain;
    const Walk *walk = &beam->walk;
    int top_level = max_i(terrain->level_count - 1, LEAST_SKIPPED_LEVEL);
    float top = terrain_top(terrain, beam->ceilings);
    for (Seeker seeker = {walk->first, LEAST_SKIPPED_LEVEL}; seeker.step <= walk->last;) {
        int32_t steps = STRETCH_STEPS << seeker.level, x, y;
        walk_box(walk, seeker.step, steps, &x, &y);
        float ceiling = beam_ceiling(terrain, beam->ceilings, x, y, seeker.level);
        if (!any_line_below(beam, &ceiling, 0, 0, seeker.step, steps)) {
            if (!any_line_below(beam, &top, 0, 0, seeker.step, walk->last))
                return;
        } else if (seeker.level > LEAST_SKIPPED_LEVEL) {
            seeker.level--;
            continue;
        } else {
            meet_stretches(beam, kept, seeker.step, min_i(seeker.step + steps, walk->last + 1));
        }
        seeker_pass(&seeker, walk, top_level);
    }
}

/* `tangents` are one azimuth's. */
static void find_beam_horizons(const Horizons *args, const Band *band, int number, float lowest, Beam *beam,
                               Stretch *kept, float *tangents)
{
    const SiteChunk *chunk = &args->sky.chunk;
    int first_row = max_i(-band->row, 0), end_row = min_i(chunk->size[1] - band->row, BEAM_HEIGHT);
    int width = min_i(chunk->size[0] - band->column - number * BEAM_WIDTH, BEAM_WIDTH);
    float step_length = beam->walk.heading.step_length;
    for (int y = 0; y < BEAM_HEIGHT; y++)
        for (int x = 0; x < BEAM_WIDTH; x++)
            beam->rise.of[y][x] = lowest * step_length;
    for (int y = first_row; args->resumes && y < end_row; y++)
        for (int x = 0; x < width; x++)
            beam->rise.of[y][x] = tangents[band_slot(chunk, band, number * BEAM_WIDTH + x, y)] * step_length;
    walk_beam(beam, kept);
    for (int y = first_row; y < end_row; y++) {
        float found[BEAM_WIDTH], *row = tangents + band_slot(chunk, band, number * BEAM_WIDTH, y);
        for (int x = 0; x < BEAM_WIDTH; x++)
            found[x] = beam->rise.of[y][x] * (1 / step_length);
        if (width == BEAM_WIDTH) /* one instruction */
            memcpy(row, found, sizeof found);
        else
            memcpy(row, found, (size_t)width * sizeof *found);
    }
}

static void find_beam_crowns(const Horizons *args, const Band *band, int number, int azimuth, Beam *beam, Stretch *kept)
{
    const SiteChunk *chunk = &args->sky.chunk;
    float step_length = beam->walk.heading.step_length;
    Shade shades[BEAM_HEIGHT * BEAM_WIDTH];
    for (int y = 0; y < BEAM_HEIGHT; y++)
        for (int x = 0; x < BEAM_WIDTH; x++) {
            bool is_asked = eye_is_asked(beam->z.of[y][x]);
            int32_t slot = is_asked ? band_slot(chunk, band, number * BEAM_WIDTH + x, y) : 0;
            beam->rise.of[y][x] = is_asked ? max_f(args->tangents[azimuth * chunk->count + slot], 0) * step_length : 0;
            shades[y * BEAM_WIDTH + x] =
                (Shade){crowns_of(args, azimuth, slot), 1 / step_length, beam->rise.of[y][x], span_none()};
        }
    beam->shades = shades;
    walk_beam(beam, kept);
    beam->shades = NULL;
    for (int i = 0; i < BEAM_HEIGHT * BEAM_WIDTH; i++)
        shade_flush(&shades[i]);
}

/* Returns a bit for each beam that has any. */
static uint32_t load_eyes(const SkyChunk *sky, const Band *band, Cells eyes[BAND_BEAMS])
{
    uint32_t asked = 0;
    for (int y = 0; y < BEAM_HEIGHT; y++)
        for (int x = 0; x < band->beam_count * BEAM_WIDTH; x++) {
            float z = eyes[x / BEAM_WIDTH].of[y][x % BEAM_WIDTH] = band_eye(sky, band, x, y);
            asked |= (uint32_t)eye_is_asked(z) << x / BEAM_WIDTH;
        }
    return asked;
}

static void walk_band(const Horizons *args, Band band, bool of_crowns)
{
    const SkyChunk *sky = &args->sky;
    Cells eyes[BAND_BEAMS];
    uint32_t asked = load_eyes(sky, &band, eyes);
    Metric metric = metric_at_row(sky->land.metric, band.y);
    for (int i = 0; asked && i < args->azimuth_count; i++) {
        const Azimuth *azimuth = &args->azimuths[i];
        Heading heading = walk_heading(&metric, azimuth->east, azimuth->north);
        Stretch kept[KEPT_STRETCHES];
        for (int k = 0; k < KEPT_STRETCHES; k++)
            kept[k].first = 0;
        for (uint32_t rest = asked; rest; rest &= rest - 1) {
            int number = __builtin_ctz(rest);
            Beam beam;
            beam.terrain = &sky->land.terrain;
            beam.walk = beam_walk(sky, &band, number, heading);
            beam.ceilings = of_crowns ? beam.terrain->crown_ceilings : beam.terrain->ceilings;
            beam.z = eyes[number];
            beam.shades = NULL;
            beam.trunk_share = sky->land.trunk_share;
            if (of_crowns)
                find_beam_crowns(args, &band, number, i, &beam, kept);
            else if (!args->resumes || beam.walk.first <= beam.walk.last)
                find_beam_horizons(args, &band, number, azimuth->lowest, &beam, kept,
                                   args->tangents + i * sky->chunk.count);
        }
    }
}

CPU_KERNEL(beam_horizons, args, begin, end, 1)
{
    for (int64_t number = begin; number < end; number++)
        walk_band(args, band_at(&args->sky.chunk, number), false);
}

CPU_KERNEL(beam_crowns, args, begin, end, 1)
{
    for (int64_t number = begin; number < end; number++)
        walk_band(args, band_at(&args->sky.chunk, number), true);
}
