/* Horizons of whole rasters in constant time a cell (Timonen and Westerholm 2010, "Scalable height field
 * self-shadowing"). A thread follows one line against the direction of view, and keeps the upper convex hull of what it
 * has passed. A line misses the centres of the cells that it serves by up to half a cell, which matters most close by,
 * so their first steps are marched exactly. */
#include "kernels/sky/horizon.h"

enum { NEAR_STEPS = 6, HULL_GUARDS = 2, HULL_DEPTH = 18, HULL_THINNED = 13, THINNING_ROUNDS = 16 };

typedef struct __attribute__((aligned(8))) {
    float along, height;
} HullPoint;

typedef struct {
    HullPoint stacks[HULL_DEPTH][SWEEP_THREADS];
    StepWeights weights[NEAR_STEPS];
    __attribute__((aligned(16))) int32_t near_cells[NEAR_STEPS];
} SweepShared;

/* The farthest and highest point is at the bottom, on two guards. The upper guard is so far away that it is level with
 * everything, so what lies below the horizontal is dropped. The lower one keeps it from ever being passed. */
typedef struct {
    HullPoint *bottom, *end; /* `end` is the place of the top */
    HullPoint top, second;
} Hull;

#define HULL_POINT(from, i) (from)[(i)*SWEEP_THREADS]

DEVICE void hull_clear(Hull *hull)
{
    const HullPoint lower = {2e18f, -1e18f}, upper = {1e18f, 0};
    hull->end = &HULL_POINT(hull->bottom, HULL_GUARDS - 1);
    *hull->bottom = hull->second = lower;
    *hull->end = hull->top = upper;
}

/* How far `middle` stands above the chord from `near` to `far`, times that chord's length. */
DEVICE float bulge(HullPoint near, HullPoint middle, HullPoint far)
{
    return (middle.height - near.height) * (far.along - near.along) -
           (far.height - near.height) * (middle.along - near.along);
}

/* Smooth hills fill a stack. This drops the points whose loss lowers the view from `along` least, keeps both ends, and
 * returns how many are left. */
DEVICE int thin_stack(HullPoint *stack, float along, float step_length)
{
    int count = HULL_DEPTH;
    float tolerance = 1e-4f * step_length;
    for (int round = 0; count > HULL_THINNED; round++) {
        int kept = HULL_GUARDS + 1;
        for (int i = kept; i < count - 1 && round < THINNING_ROUNDS; i++) {
            HullPoint far = HULL_POINT(stack, kept - 1), point = HULL_POINT(stack, i), near = HULL_POINT(stack, i + 1);
            if (bulge(near, point, far) > tolerance * (far.along - near.along) * (point.along - along))
                HULL_POINT(stack, kept++) = point;
        }
        HULL_POINT(stack, kept) = HULL_POINT(stack, count - 1);
        count = kept + 1;
        tolerance *= 4;
    }
    return count;
}

DEVICE void hull_push(Hull *hull, HullPoint point, float step_length)
{
    while (bulge(point, hull->top, hull->second) <= 0) {
        hull->end -= SWEEP_THREADS;
        hull->top = hull->second;
        hull->second = HULL_POINT(hull->end, -1);
    }
    if (hull->end == &HULL_POINT(hull->bottom, HULL_DEPTH - 1))
        hull->end =
            &HULL_POINT(hull->bottom, thin_stack(hull->bottom, point.along - (float)NEAR_STEPS, step_length) - 1);
    hull->end += SWEEP_THREADS;
    hull->second = hull->top;
    *hull->end = hull->top = point;
}

DEVICE float hull_rise(const Hull *hull, HullPoint eye)
{
    HullPoint best = hull->top, next = hull->second;
    for (const HullPoint *at = &HULL_POINT(hull->end, -1); bulge(eye, best, next) <= 0; next = *at) {
        best = next;
        at -= SWEEP_THREADS;
    }
    return (best.height - eye.height) * quick_inverse(best.along - eye.along);
}

/* Lays out the march from a cell to its next steps. */
DEVICE void plan_near_step(const Walk *line, int index, SweepShared *shared)
{
    Step step = walk_step(line, index + 1);
    shared->weights[index] = step_weights(step);
    shared->near_cells[index] = step.cell;
}

DEVICE float near_rise(const SweepShared *shared, const float *cell, int minor_sign, float z, float rise)
{
    float before = 0;
    UNROLL
    for (int i = 0; i < NEAR_STEPS; i++) {
        StepWeights weights = shared->weights[i];
        const float *pair = cell + shared->near_cells[i];
        float own = pair[0] - z, next = pair[minor_sign] - z;
        rise = max_f(main_rise(weights, own, next), rise);
        if (i > 0)
            rise = max_f(side_rise(weights, own, before), rise);
        before = next;
    }
    return rise;
}

/* The slope across the line at a cell: that of smooth ground, and 0 beside a wall. */
DEVICE float gentler_slope(const float *cell, int minor_sign)
{
    float before = cell[0] - cell[-minor_sign], after = cell[minor_sign] - cell[0];
    return clamp_f(before, min_f(after, 0), max_f(after, 0));
}

/* The higher of the two crossings of the step that ends `weight` past `cell`. Beside nodata the nearer cell stands in,
 * since the ray that the line serves may pass there. */
DEVICE HullPoint line_point(const float *cell, const Walk *line, int minor_sign, float along, float weight)
{
    float own = cell[0], next = cell[minor_sign], before = cell[-line->major_stride];
    HullPoint point = {along, lerp_f(own, next, weight)};
    if (is_void(point.height))
        point.height = weight < 0.5f ? own : next;
    float nearer = weight * line->inverse_slope, side = lerp_f(own, before, nearer);
    if (nearer > 0 && nearer < 1 - 1e-6f && side >= point.height) {
        point.along -= nearer;
        point.height = side;
    }
    return point;
}

/* The scene as one azimuth sweeps it, with the major axis along the rows' index; and the part that is asked for. */
typedef struct {
    const float *heights;
    float *tangents;
    int32_t length, width;
    int32_t first_step, first_minor;
    uint32_t steps, minors;
} SweptView;

DEVICE SweptView swept_view(const SweepArgs *args, int azimuth, Heading heading)
{
    const SkyChunk *sky = &args->horizons.sky;
    const Terrain *terrain = &sky->terrain;
    int32_t first_row = sky->chunk.start[1], rows = sky->chunk.size[1];
    SweptView view = {terrain->heights,
                      args->horizons.tangents + azimuth * sky->chunk.count,
                      terrain->rows,
                      terrain->columns,
                      heading.major_sign > 0 ? first_row : terrain->rows - first_row - rows,
                      0,
                      (uint32_t)rows,
                      (uint32_t)terrain->columns};
    if (heading.x_major) {
        view.heights = args->transposed_heights;
        view.length = terrain->columns;
        view.width = terrain->rows;
        view.first_step = 0;
        view.first_minor = first_row;
        view.steps = (uint32_t)terrain->columns;
        view.minors = (uint32_t)rows;
    }
    return view;
}

/* A line that leaves the raster at one side goes on from the other, so that all are equally long. `fraction` is where
 * it passes a cell, in 2^-32 of the way from one edge to the other. `minor_sign` is the heading's, as a constant. */
DEVICE void sweep_line(const SweptView *view, const Walk *line, int minor_sign, int32_t minor, float lift, float lowest,
                       const SweepShared *shared, Hull hull)
{
    const Heading *heading = &line->heading;
    const uint32_t half = 1u << 31, pace = (uint32_t)(min_f(heading->slope, 1 - 0x1p-24f) * 0x1p32f);
    const uint64_t far_aside = (NEAR_STEPS + 1) * (uint64_t)pace - half;
    int32_t last = view->length - 1, pitch = heading->major_sign * line->major_stride;
    int32_t row = (TERRAIN_PAD + (heading->major_sign > 0 ? last : 0)) * pitch + TERRAIN_PAD;
    uint32_t fraction = (uint32_t)last * pace + half, asked_step = (uint32_t)(last - view->first_step);
    uint32_t asked_row = (heading->major_sign > 0 ? asked_step : view->steps - 1 - asked_step) * view->minors;
    float per_step_length = 1 / heading->step_length;

    hull_clear(&hull);
    for (float along = (float)last; along >= 0; along--) { /* NOLINT(clang-analyzer-security.FloatLoopCounter): whole */
        const float *cell = view->heights + (row + minor);
        float z = *cell + lift, cross_slope = gentler_slope(cell, minor_sign);
        uint64_t far = far_aside + fraction;
        const float *far_cell = cell + ((NEAR_STEPS + 1) * line->major_stride + minor_sign * (int32_t)(far >> 32));
        float far_weight = (float)((uint32_t)far >> 16) * 0x1p-16f, off_centre = fmaf((float)fraction, 0x1p-32f, -0.5f);
        HullPoint point = line_point(far_cell, line, minor_sign, along + (float)(NEAR_STEPS + 1), far_weight);
        if (!is_void(point.height))
            hull_push(&hull, point, heading->step_length);

        uint32_t asked_minor = (uint32_t)(minor - view->first_minor);
        if (asked_step < view->steps && asked_minor < view->minors && !is_void(z)) {
            HullPoint eye = {along, fmaf(off_centre, cross_slope, z)};
            float far_rise = hull_rise(&hull, eye);
            view->tangents[asked_row + asked_minor] =
                max_f(near_rise(shared, cell, minor_sign, z, far_rise) * per_step_length, lowest);
        }

        row -= line->major_stride;
        asked_step--;
        asked_row -= (uint32_t)heading->major_sign * view->minors;
        minor -= fraction < pace ? minor_sign : 0;
        fraction -= pace;
        if ((uint32_t)minor >= (uint32_t)view->width) {
            minor += minor_sign * view->width;
            hull_clear(&hull);
        }
    }
}

GROUP_KERNEL(sweep_horizons, args, group, SWEEP_THREADS, SweepShared, shared)
{
    int index = (int)(group / args->groups_each);
    const Azimuth *azimuth = &args->horizons.azimuths[index];
    SweptView view = swept_view(args, index, azimuth->heading);
    Walk line = walk_along(azimuth->heading, padded_pitch(view.width), 1);
    FOR_EACH_THREAD (thread) {
        if (thread < NEAR_STEPS)
            plan_near_step(&line, thread, shared);
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        int32_t minor = (int32_t)(group % args->groups_each) * SWEEP_THREADS + thread;
        Hull hull = {&shared->stacks[0][thread]};
        if (minor < view.width && line.heading.minor_sign > 0)
            sweep_line(&view, &line, 1, minor, args->lift, azimuth->lowest, shared, hull);
        else if (minor < view.width)
            sweep_line(&view, &line, -1, minor, args->lift, azimuth->lowest, shared, hull);
    }
}
