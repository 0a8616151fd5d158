/* Beams on a GPU: a warp each. Its lanes take turns as the beam's cells, as the next 32 long stretches to be sifted,
 * and as the next 32 steps to be laid out. */
#include "kernels/sky/beam.h"

enum { LANES = BEAM_WIDTH * BEAM_HEIGHT, BLOCK_BEAMS = 4, LONG_STEPS = 2 * STRETCH_STEPS };

#define ALL_LANES 0xffffffffu

/* Of each step: the main crossing's weight and inverse distance, then the side crossing's. */
typedef struct {
    float4 crossings[LANES];
    int4 cells[LANES / 4];
} StepTable;

typedef struct {
    int lane;
    float z, rise;
    const float *heights, *ceilings; /* moved from the beam's middle to this lane's cell */
    StepTable *table;
    int32_t table_first;
} Lane;

DEVICE float least_of_lanes(float value)
{
    for (int apart = LANES / 2; apart > 0; apart /= 2)
        value = fminf(value, __shfl_xor_sync(ALL_LANES, value, apart));
    return value;
}

DEVICE bool line_below(float ceiling, float z, float rise, int32_t step, int32_t steps)
{
    return ceiling - z > rise * (float)(rise < 0 ? step - 1 + steps : step - 1);
}

DEVICE void lay_out_steps(Lane *self, const Walk *walk, int32_t first)
{
    Step step = walk_step(walk, first + self->lane);
    __syncwarp();
    self->table->crossings[self->lane] =
        make_float4(step.weight, quick_inverse(step.along), step.side_weight, quick_inverse(step.side_along));
    ((int32_t *)self->table->cells)[self->lane] = step.cell;
    __syncwarp();
    self->table_first = first;
}

/* A side crossing begins at the cell where the main crossing before it ended. */
DEVICE void march_stretch(Lane *self, const Walk *walk, int32_t first)
{
    if (first - self->table_first >= LANES)
        lay_out_steps(self, walk, first);
    int32_t offset = first - self->table_first;
    int4 packed = self->table->cells[offset / STRETCH_STEPS];
    const int32_t cells[STRETCH_STEPS] = {packed.x, packed.y, packed.z, packed.w};
    float before = __ldg(self->heights + (cells[0] - walk->major_stride));
    UNROLL
    for (int i = 0; i < STRETCH_STEPS; i++) {
        float4 crossing = self->table->crossings[offset + i];
        float own = __ldg(self->heights + cells[i]), next = __ldg(self->heights + (cells[i] + walk->minor_stride));
        self->rise = fmaxf(self->rise, (lerp_f(own, next, crossing.x) - self->z) * crossing.y);
        self->rise = fmaxf(self->rise, (lerp_f(before, own, crossing.z) - self->z) * crossing.w);
        before = next;
    }
}

/* Sifts 32 long stretches from `first` on against the lowest of the lines, and those that remain against each line. */
DEVICE void walk_round(Lane *self, const Terrain *terrain, const Walk *walk, int32_t first, float lowest_z)
{
    int32_t own_step = min_i(first + self->lane * LONG_STEPS, walk->last);
    float ceiling = beam_ceiling(terrain, walk, own_step, 1);
    int32_t halves[2] = {stretch_corner(terrain, walk, own_step),
                         stretch_corner(terrain, walk, min_i(own_step + STRETCH_STEPS, walk->last))};
    unsigned waiting = __ballot_sync(ALL_LANES, first + self->lane * LONG_STEPS <= walk->last);
    for (;;) {
        float lowest_rise = least_of_lanes(is_void(-self->z) ? INFINITY : self->rise);
        waiting &= __ballot_sync(ALL_LANES, line_below(ceiling, lowest_z, lowest_rise, own_step, LONG_STEPS));
        for (int marched = 0; marched < 4;) {
            if (!waiting)
                return;
            int source = __ffs((int)waiting) - 1;
            waiting &= waiting - 1;
            int32_t step = first + source * LONG_STEPS;
            float near = __ldg(self->ceilings + __shfl_sync(ALL_LANES, halves[0], source));
            float far = __ldg(self->ceilings + __shfl_sync(ALL_LANES, halves[1], source));
            for (int half = 0; half < 2; half++, step += STRETCH_STEPS)
                if (step <= walk->last &&
                    __any_sync(ALL_LANES, line_below(half ? far : near, self->z, self->rise, step, STRETCH_STEPS))) {
                    march_stretch(self, walk, step);
                    marched++;
                }
        }
    }
}

static __global__ void __launch_bounds__(BLOCK_BEAMS *LANES, 8)
    beam_kernel(const __grid_constant__ Horizons args, int64_t count)
{
    __shared__ StepTable tables[BLOCK_BEAMS];
    const Survey *survey = &args.survey;
    const Terrain *terrain = &survey->terrain;
    int64_t number = (int64_t)blockIdx.x * BLOCK_BEAMS + threadIdx.x / LANES;
    if (number >= count)
        return;
    Lane self = {(int)(threadIdx.x % LANES)};
    int x = self.lane % BEAM_WIDTH, y = self.lane / BEAM_WIDTH;
    Observer middle = beam_middle(&survey->chunk, number);
    int64_t slot = beam_slot(survey, &middle, x, y, &self.z);
    if (__all_sync(ALL_LANES, slot < 0))
        return;
    self.heights = terrain->heights + beam_cell_offset(terrain, x, y);
    self.ceilings = terrain->ceilings + beam_cell_offset(terrain, x, y);
    self.table = &tables[threadIdx.x / LANES];
    float lowest_z = least_of_lanes(self.z), top = terrain_top(terrain, terrain->ceilings);

    Metric metric = metric_at_row(survey->metric, middle.y);
    for (int i = 0; i < args.azimuth_count; i++) {
        const Azimuth *azimuth = &args.azimuths[i];
        Heading heading = heading_of(&metric, azimuth->east, azimuth->north);
        Walk walk = walk_from(terrain, &middle, heading, survey->max_distance, BEAM_MARGIN);
        if (args.resumes && walk.first > walk.last)
            continue;
        int64_t entry = i * survey->chunk.count + slot;
        self.rise = (args.resumes && slot >= 0 ? args.tangents[entry] : azimuth->lowest) * heading.step_length;
        self.table_first = walk.first - LANES;
        for (int32_t first = walk.first;
             first <= walk.last && __any_sync(ALL_LANES, line_below(top, self.z, self.rise, first, walk.last));
             first += LANES * LONG_STEPS)
            walk_round(&self, terrain, &walk, first, lowest_z);
        if (slot >= 0)
            args.tangents[entry] = self.rise / heading.step_length;
    }
}

CUDA_LAUNCHER(beam_horizons, args, count, stream)
{
    beam_kernel<<<blocks_for(count, BLOCK_BEAMS), BLOCK_BEAMS * LANES, 0, stream>>>(*args, count);
    return cudaGetLastError();
}
