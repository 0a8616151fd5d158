/* Beams on a GPU. A block takes a band, and lays out its steps a round at a time. A warp takes some of its beams in
 * turn, and its lanes act both as a beam's cells and as the round's long stretches, which they sift.
 *
 * The same walk finds the ground's horizons and then, with CROWNS, the crowns that reach above those. */
#include "kernels/math/warp.h"
#include "kernels/sky/beam.h"

enum {
    BLOCK_WARPS = 4,
    LONG_STEPS = 2 * STRETCH_STEPS,
    ROUND_STEPS = LANES * LONG_STEPS,
    MARCHES_PER_SIFT = 4,
    ENOUGH_BLOCKS = 8192,
};
static_assert(BEAM_WIDTH * BEAM_HEIGHT == LANES && BAND_BEAMS == LANES);

/* Cells are those of the band's first beam. */
typedef struct {
    union {
        StepWeights weights[ROUND_STEPS];
        CrownStep crown_steps[ROUND_STEPS + 1]; /* from the step before */
    };
    int4 cells[2 * LANES];
    int32_t cells_before[2 * LANES];
    int2 corners[LANES]; /* of each long stretch's halves */
} Round;

typedef struct {
    Round round;
    float z[BAND_BEAMS][LANES], rise[BAND_BEAMS][LANES];
} BandMemory;

/* One cell's line of sight. */
typedef struct {
    float z, rise;
    const float *heights, *ceilings; /* moved from the first beam's middle to this cell */
    const Tree *trees;
    float trunk_share;
    Shade shade;
} Line;

typedef struct {
    int32_t first, last;
} Steps;

DEVICE bool line_below(float ceiling, float z, float rise, float near, float steps)
{
    return ceiling - z > rise * (rise < 0 ? near + steps : near);
}

template <bool CROWNS> DEVICE void lay_out_round(Round *round, const Terrain *terrain, const Walk *walk, Steps steps)
{
    for (int i = (int)threadIdx.x - CROWNS; i < ROUND_STEPS && steps.first + i < steps.last + LONG_STEPS;
         i += BLOCK_WARPS * LANES) {
        Step step = walk_step(walk, steps.first + i);
        if (CROWNS)
            round->crown_steps[i + 1] = crown_step(step);
        else
            round->weights[i] = step_weights(step);
        if (CROWNS && (i + 1) % STRETCH_STEPS == 0 && i + 1 < ROUND_STEPS)
            round->cells_before[(i + 1) / STRETCH_STEPS] = step.cell;
        if (i >= 0)
            ((int32_t *)round->cells)[i] = step.cell;
        if (i % STRETCH_STEPS == 0)
            ((int32_t *)round->corners)[i / STRETCH_STEPS] = stretch_corner(terrain, walk, steps.first + i);
    }
}

/* A side crossing begins at the cell where the main crossing before it ended. */
DEVICE void march_ground(Line *line, const Walk *walk, const Round *round, int stretch)
{
    int4 packed = round->cells[stretch];
    const int32_t cells[STRETCH_STEPS] = {packed.x, packed.y, packed.z, packed.w};
    const float *beside = line->heights + walk->minor_stride;
    asm("" : "+l"(beside)); /* or the compiler adds the stride to every index */
    float before = __ldg(line->heights + (cells[0] - walk->major_stride)) - line->z;
    UNROLL
    for (int i = 0; i < STRETCH_STEPS; i++) {
        StepWeights weights = round->weights[stretch * STRETCH_STEPS + i];
        float own = __ldg(line->heights + cells[i]) - line->z, next = __ldg(beside + cells[i]) - line->z;
        line->rise = fmaxf(line->rise, fmaxf(main_rise(weights, own, next), side_rise(weights, own, before)));
        before = next;
    }
}

DEVICE void march_crowns(Line *line, const Walk *walk, const Round *round, int stretch)
{
    int4 packed = round->cells[stretch];
    const int32_t cells[STRETCH_STEPS + 1] = {round->cells_before[stretch], packed.x, packed.y, packed.z, packed.w};
    shade_stretch(line->trees, cells, walk->minor_stride, &round->crown_steps[stretch * STRETCH_STEPS],
                  line->trunk_share, line->z, &line->shade);
    line->rise = line->shade.shaded_to;
}

/* Sifts the long stretches, whose `ceiling` each lane has, against the lowest of the lines; and the halves of those
 * that remain against each line. `halves` has the lanes whose first and second half are within the beam's steps. */
template <bool CROWNS>
DEVICE void walk_round(Line *line, const Walk *walk, const Round *round, int32_t first, float ceiling,
                       const uint32_t halves[2])
{
    float lowest_z = lanes_min_f(line->z), before_first = (float)(first - 1);
    float own_near = before_first + (float)(own_lane() * LONG_STEPS);
    for (uint32_t waiting = halves[0] | halves[1];;) {
        float lowest_rise = lanes_min_f(eye_is_asked(line->z) ? line->rise : INFINITY);
        waiting &= __ballot_sync(ALL_LANES, line_below(ceiling, lowest_z, lowest_rise, own_near, LONG_STEPS));
        for (int marched = 0; marched < MARCHES_PER_SIFT; waiting &= waiting - 1) {
            if (!waiting)
                return;
            int source = __ffs((int)waiting) - 1;
            const int2 pair = round->corners[source];
            const int32_t corners[2] = {pair.x, pair.y};
            float ceilings[2], near = fmaf((float)source, LONG_STEPS, before_first);
            UNROLL
            for (int half = 0; half < 2; half++)
                ceilings[half] = halves[half] >> source & 1 ? __ldg(line->ceilings + corners[half]) : -INFINITY;
            UNROLL
            for (int half = 0; half < 2; half++, near += (float)STRETCH_STEPS)
                if (__any_sync(ALL_LANES, line_below(ceilings[half], line->z, line->rise, near, STRETCH_STEPS))) {
                    if (CROWNS)
                        march_crowns(line, walk, round, 2 * source + half);
                    else
                        march_ground(line, walk, round, 2 * source + half);
                    marched++;
                }
        }
    }
}

/* Takes this warp's beams through the round from `first` on. Each lane has one beam's `steps`, and the `crowns` of its
 * cell in the first beam. False if they are done. */
template <bool CROWNS>
DEVICE bool walk_beams(BandMemory *memory, const Landscape *land, const Walk *walk, int32_t first, Steps steps,
                       CrownList crowns, int warp)
{
    const Terrain *terrain = &land->terrain;
    const float *ceilings = CROWNS ? terrain->crown_ceilings : terrain->ceilings;
    int lane = own_lane();
    int32_t own_step = first + lane * LONG_STEPS, x, y;
    walk_box(walk, own_step, LONG_STEPS, &x, &y);
    float top = terrain_top(terrain, ceilings);
    bool goes_on = false;
    for (int beam = warp; beam < BAND_BEAMS; beam += BLOCK_WARPS) {
        Steps own = {__shfl_sync(ALL_LANES, steps.first, beam), __shfl_sync(ALL_LANES, steps.last, beam)};
        int32_t offset = beam_cell_offset(terrain, beam * BEAM_WIDTH + lane % BEAM_WIDTH, lane / BEAM_WIDTH);
        Line line = {memory->z[beam][lane], memory->rise[beam][lane], terrain->heights + offset, ceilings + offset};
        asm("" : "+l"(line.heights), "+l"(line.ceilings));
        if (own.last < first ||
            !__any_sync(ALL_LANES, line_below(top, line.z, line.rise, (float)(first - 1), (float)own.last)))
            continue;
        if (CROWNS) {
            line.trees = terrain->trees + offset;
            line.trunk_share = land->trunk_share;
            line.shade = {{crowns.count + beam * BEAM_WIDTH, crowns.spans + beam * BEAM_WIDTH, crowns.stride},
                          1 / walk->heading.step_length,
                          line.rise,
                          span_none()};
        }
        uint32_t halves[2];
        UNROLL
        for (int32_t half = 0, step = own_step; half < 2; half++, step += STRETCH_STEPS)
            halves[half] = __ballot_sync(ALL_LANES, step + STRETCH_STEPS > own.first && step <= own.last);
        walk_round<CROWNS>(&line, walk, &memory->round, first,
                           beam_ceiling(terrain, ceilings, x + beam * BEAM_WIDTH, y, 1), halves);
        if (CROWNS)
            shade_flush(&line.shade);
        memory->rise[beam][lane] = line.rise;
        goes_on = true;
    }
    return goes_on;
}

/* `asked` has a bit for each of the band's beams that this lane has an eye in. */
template <bool CROWNS>
DEVICE void walk_band(const Horizons *args, const Band *band, int number, uint32_t asked, BandMemory *memory, int warp)
{
    const SkyChunk *sky = &args->sky;
    const Azimuth *azimuth = &args->azimuths[number];
    int lane = own_lane();
    Metric metric = metric_at_row(sky->land.metric, band->y);
    Heading heading = walk_heading(&metric, azimuth->east, azimuth->north);
    Walk walk = beam_walk(sky, band, 0, heading), own = beam_walk(sky, band, lane, heading);
    bool walks = lane < band->beam_count && own.first <= own.last;
    Steps steps = {walks ? own.first : INT32_MAX, walks ? own.last : 0};
    Steps all = {(int32_t)lanes_min((uint32_t)steps.first), (int32_t)lanes_max((uint32_t)steps.last)};
    if (args->resumes && all.first > all.last)
        return;

    int32_t slot = band_slot(&sky->chunk, band, lane % BEAM_WIDTH, lane / BEAM_WIDTH);
    float *tangents = args->tangents + number * sky->chunk.count + slot;
    CrownList crowns = CROWNS ? crowns_of(args, number, slot) : CrownList{};
    for (int beam = warp; beam < BAND_BEAMS; beam += BLOCK_WARPS) {
        float known = (CROWNS || args->resumes) && asked >> beam & 1 ? tangents[beam * BEAM_WIDTH] : azimuth->lowest;
        memory->rise[beam][lane] = (CROWNS ? fmaxf(known, 0) : known) * heading.step_length;
    }
    for (bool goes_on = true; goes_on && all.first <= all.last; all.first += ROUND_STEPS) {
        lay_out_round<CROWNS>(&memory->round, &sky->land.terrain, &walk, all);
        __syncthreads();
        goes_on = __syncthreads_or(walk_beams<CROWNS>(memory, &sky->land, &walk, all.first, steps, crowns, warp));
    }
    float per_step_length = 1 / heading.step_length;
    for (int beam = warp; !CROWNS && beam < BAND_BEAMS; beam += BLOCK_WARPS)
        if (asked >> beam & 1)
            tangents[beam * BEAM_WIDTH] = memory->rise[beam][lane] * per_step_length;
}

/* Where there are few bands, several blocks share the azimuths of each. */
template <bool CROWNS>
static __global__ void __launch_bounds__(BLOCK_WARPS *LANES, CROWNS ? 6 : 8)
    beam_kernel(const __grid_constant__ Horizons args)
{
    __shared__ BandMemory memory;
    Band band = band_at(&args.sky.chunk, blockIdx.x);
    int lane = own_lane(), warp = own_warp();
    uint32_t asked = 0;
    for (int beam = warp; beam < BAND_BEAMS; beam += BLOCK_WARPS) {
        float z = band_eye(&args.sky, &band, beam * BEAM_WIDTH + lane % BEAM_WIDTH, lane / BEAM_WIDTH);
        memory.z[beam][lane] = z;
        asked |= (uint32_t)eye_is_asked(z) << beam;
    }
    if (!__syncthreads_or((int)asked))
        return;
    for (int number = (int)blockIdx.y; number < args.azimuth_count; number += (int)gridDim.y)
        walk_band<CROWNS>(&args, &band, number, asked, &memory, warp);
}

template <bool CROWNS> static cudaError_t launch_beams(const Horizons *args, int64_t count, cudaStream_t stream)
{
    int64_t azimuths_each = max_i64(count * args->azimuth_count / ENOUGH_BLOCKS, 1);
    dim3 blocks((unsigned)count, (unsigned)divide_up(args->azimuth_count, azimuths_each));
    auto kernel = beam_kernel<CROWNS>;
    kernel<<<blocks, BLOCK_WARPS * LANES, 0, stream>>>(*args);
    return cudaGetLastError();
}

CUDA_LAUNCHER(beam_horizons, args, count, stream)
{
    return launch_beams<false>(args, count, stream);
}

CUDA_LAUNCHER(beam_crowns, args, count, stream)
{
    return launch_beams<true>(args, count, stream);
}
