/* Beams on a GPU. A block takes a band, and lays out its steps a round at a time. A warp takes some of its beams in
 * turn, and its lanes act both as a beam's cells and as the round's long stretches, which they sift. */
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
    StepWeights weights[ROUND_STEPS];
    int4 cells[2 * LANES];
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
} Line;

typedef struct {
    int32_t first, last;
} Steps;

DEVICE bool line_below(float ceiling, float z, float rise, float near, float steps)
{
    return ceiling - z > rise * (rise < 0 ? near + steps : near);
}

DEVICE void lay_out_round(Round *round, const Terrain *terrain, const Walk *walk, Steps steps)
{
    for (int i = (int)threadIdx.x; i < ROUND_STEPS && steps.first + i < steps.last + LONG_STEPS;
         i += BLOCK_WARPS * LANES) {
        Step step = walk_step(walk, steps.first + i);
        round->weights[i] = step_weights(step);
        ((int32_t *)round->cells)[i] = step.cell;
        if (i % STRETCH_STEPS == 0)
            ((int32_t *)round->corners)[i / STRETCH_STEPS] = stretch_corner(terrain, walk, steps.first + i);
    }
}

/* A side crossing begins at the cell where the main crossing before it ended. */
DEVICE void march_stretch(Line *line, const Walk *walk, const Round *round, int stretch)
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

/* Sifts the long stretches, whose `ceiling` each lane has, against the lowest of the lines; and the halves of those
 * that remain against each line. `halves` has the lanes whose first and second half are within the beam's steps. */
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
                    march_stretch(line, walk, round, 2 * source + half);
                    marched++;
                }
        }
    }
}

/* Takes this warp's beams through the round from `first` on. Each lane has one beam's `steps`. False if they are done.
 */
DEVICE bool walk_beams(BandMemory *memory, const Terrain *terrain, const Walk *walk, int32_t first, Steps steps,
                       int warp)
{
    int lane = own_lane();
    int32_t own_step = first + lane * LONG_STEPS, x, y;
    walk_box(walk, own_step, LONG_STEPS, &x, &y);
    float top = terrain_top(terrain, terrain->ceilings);
    bool goes_on = false;
    for (int beam = warp; beam < BAND_BEAMS; beam += BLOCK_WARPS) {
        Steps own = {__shfl_sync(ALL_LANES, steps.first, beam), __shfl_sync(ALL_LANES, steps.last, beam)};
        int32_t offset = beam_cell_offset(terrain, beam * BEAM_WIDTH + lane % BEAM_WIDTH, lane / BEAM_WIDTH);
        Line line = {memory->z[beam][lane], memory->rise[beam][lane], terrain->heights + offset,
                     terrain->ceilings + offset};
        asm("" : "+l"(line.heights), "+l"(line.ceilings));
        if (own.last < first ||
            !__any_sync(ALL_LANES, line_below(top, line.z, line.rise, (float)(first - 1), (float)own.last)))
            continue;
        uint32_t halves[2];
        UNROLL
        for (int32_t half = 0, step = own_step; half < 2; half++, step += STRETCH_STEPS)
            halves[half] = __ballot_sync(ALL_LANES, step + STRETCH_STEPS > own.first && step <= own.last);
        walk_round(&line, walk, &memory->round, first, beam_ceiling(terrain, x + beam * BEAM_WIDTH, y, 1), halves);
        memory->rise[beam][lane] = line.rise;
        goes_on = true;
    }
    return goes_on;
}

/* `asked` has a bit for each of the band's beams that this lane has an eye in. */
DEVICE void find_band_horizons(const Horizons *args, const Band *band, int number, uint32_t asked, BandMemory *memory,
                               int warp)
{
    const SkyChunk *sky = &args->sky;
    const Azimuth *azimuth = &args->azimuths[number];
    int lane = own_lane();
    Metric metric = metric_at_row(sky->metric, band->y);
    Heading heading = heading_of(&metric, azimuth->east, azimuth->north);
    Walk walk = beam_walk(sky, band, 0, heading), own = beam_walk(sky, band, lane, heading);
    bool walks = lane < band->beam_count && own.first <= own.last;
    Steps steps = {walks ? own.first : INT32_MAX, walks ? own.last : 0};
    Steps all = {(int32_t)lanes_min((uint32_t)steps.first), (int32_t)lanes_max((uint32_t)steps.last)};
    if (args->resumes && all.first > all.last)
        return;

    float *tangents =
        args->tangents + number * sky->chunk.count + band_slot(&sky->chunk, band, lane % BEAM_WIDTH, lane / BEAM_WIDTH);
    for (int beam = warp; beam < BAND_BEAMS; beam += BLOCK_WARPS)
        memory->rise[beam][lane] =
            (args->resumes && asked >> beam & 1 ? tangents[beam * BEAM_WIDTH] : azimuth->lowest) * heading.step_length;
    for (bool goes_on = true; goes_on && all.first <= all.last; all.first += ROUND_STEPS) {
        lay_out_round(&memory->round, &sky->terrain, &walk, all);
        __syncthreads();
        goes_on = __syncthreads_or(walk_beams(memory, &sky->terrain, &walk, all.first, steps, warp));
    }
    float per_step_length = 1 / heading.step_length;
    for (int beam = warp; beam < BAND_BEAMS; beam += BLOCK_WARPS)
        if (asked >> beam & 1)
            tangents[beam * BEAM_WIDTH] = memory->rise[beam][lane] * per_step_length;
}

/* Where there are few bands, several blocks share the azimuths of each. */
static __global__ void __launch_bounds__(BLOCK_WARPS *LANES, 8) beam_kernel(const __grid_constant__ Horizons args)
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
        find_band_horizons(&args, &band, number, asked, &memory, warp);
}

CUDA_LAUNCHER(beam_horizons, args, count, stream)
{
    int64_t azimuths_each = max_i64(count * args->azimuth_count / ENOUGH_BLOCKS, 1);
    dim3 blocks((unsigned)count, (unsigned)divide_up(args->azimuth_count, azimuths_each));
    beam_kernel<<<blocks, BLOCK_WARPS * LANES, 0, stream>>>(*args);
    return cudaGetLastError();
}
