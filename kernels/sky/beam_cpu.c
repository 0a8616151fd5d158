/* Beams on the CPU: the loops over a beam's cells are vector instructions. */
#include "kernels/sky/beam.h"

#define EACH_CELL(x, y) \
    UNROLL for (int y = 0; y < BEAM_HEIGHT; y++) _Pragma("omp simd") for (int x = 0; x < BEAM_WIDTH; x++)

typedef struct {
    float z[BEAM_HEIGHT][BEAM_WIDTH], rise[BEAM_HEIGHT][BEAM_WIDTH];
} Beam;

/* `ceilings` has one for each cell, in rows of `pitch`, or with a `spread` of 0 one for all. */
static inline bool any_line_below(const Beam *beam, const float *ceilings, int spread, int32_t pitch, int32_t step,
                                  int32_t steps)
{
    float near = (float)(step - 1), far = (float)(step - 1 + steps);
    int below[BEAM_WIDTH] = {0}, any = 0;
    EACH_CELL(x, y)
    below[x] |=
        ceilings[spread * (y * pitch + x)] - beam->z[y][x] > min_f(beam->rise[y][x] * near, beam->rise[y][x] * far);
    for (int x = 0; x < BEAM_WIDTH; x++)
        any |= below[x];
    return any;
}

static inline void meet_crossing(Beam *restrict beam, const float *from, const float *to, int32_t pitch, float weight,
                                 float along)
{
    if (isnan(along))
        return;
    float inverse = 1 / along;
    EACH_CELL(x, y)
    beam->rise[y][x] =
        max_f((lerp_f(from[y * pitch + x], to[y * pitch + x], weight) - beam->z[y][x]) * inverse, beam->rise[y][x]);
}

/* Marches one stretch, unless its ceilings are below every line. */
static inline void meet_stretch(Beam *beam, const Terrain *terrain, const Walk *walk, int32_t first)
{
    int32_t pitch = terrain->pitch, to_corner = beam_cell_offset(terrain, 0, 0);
    if (!any_line_below(beam, terrain->ceilings + (stretch_corner(terrain, walk, first) + to_corner), 1, pitch, first,
                        STRETCH_STEPS))
        return;
    for (int32_t number = first; number < first + STRETCH_STEPS; number++) {
        Step step = walk_step(walk, number);
        const float *cells = terrain->heights + (step.cell + to_corner);
        meet_crossing(beam, cells - walk->major_stride, cells, pitch, step.side_weight, step.side_along);
        meet_crossing(beam, cells, cells + walk->minor_stride, pitch, step.weight, step.along);
    }
}

static void walk_beam(Beam *beam, const Terrain *terrain, const Walk *walk)
{
    float top = terrain_top(terrain, terrain->ceilings);
    Seeker seeker = {walk->first, 0};
    while (seeker.step <= walk->last) {
        if (seeker.level == 0) {
            meet_stretch(beam, terrain, walk, seeker.step);
            seeker_pass(&seeker, walk, 1);
            continue;
        }
        int32_t steps = STRETCH_STEPS << seeker.level;
        float ceiling = beam_ceiling(terrain, walk, seeker.step, seeker.level);
        if (any_line_below(beam, &ceiling, 0, 0, seeker.step, steps))
            seeker.level--;
        else if (seeker.level >= 3 && !any_line_below(beam, &top, 0, 0, seeker.step, walk->last))
            return;
        else
            seeker_pass(&seeker, walk, terrain->level_count - 1);
    }
}

static void find_beam_horizons(const Horizons *args, int64_t number)
{
    const Survey *survey = &args->survey;
    const SiteChunk *chunk = &survey->chunk;
    Observer middle = beam_middle(chunk, number);
    int64_t slots[BEAM_HEIGHT][BEAM_WIDTH];
    Beam beam;
    int asked = 0;
    for (int y = 0; y < BEAM_HEIGHT; y++)
        for (int x = 0; x < BEAM_WIDTH; x++) {
            slots[y][x] = beam_slot(survey, &middle, x, y, &beam.z[y][x]);
            asked += slots[y][x] >= 0;
        }

    Metric metric = metric_at_row(survey->metric, middle.y);
    for (int i = 0; asked && i < args->azimuth_count; i++) {
        Azimuth azimuth = args->azimuths[i];
        Heading heading = heading_of(&metric, azimuth.east, azimuth.north);
        Walk walk = walk_from(&survey->terrain, &middle, heading, survey->max_distance, BEAM_MARGIN);
        if (args->resumes && walk.first > walk.last)
            continue;
        float *tangents = args->tangents + i * chunk->count;
        EACH_CELL(x, y)
        beam.rise[y][x] =
            (args->resumes && slots[y][x] >= 0 ? tangents[slots[y][x]] : azimuth.lowest) * heading.step_length;
        walk_beam(&beam, &survey->terrain, &walk);
        for (int y = 0; y < BEAM_HEIGHT; y++)
            for (int x = 0; x < BEAM_WIDTH; x++)
                if (slots[y][x] >= 0)
                    tangents[slots[y][x]] = beam.rise[y][x] / heading.step_length;
    }
}

CPU_KERNEL(beam_horizons, args, begin, end, 4)
{
    for (int64_t number = begin; number < end; number++)
        find_beam_horizons(args, number);
}
