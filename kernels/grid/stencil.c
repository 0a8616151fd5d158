#include "kernels/grid/stencil.h"

#include "kernels/backend/compute.h"

/* Groups are few and deep, because each reads a halo along z before its first output. The 3³ stencil is bound by
 * memory, which is faster when more, shallower groups read neighbouring planes at the same time. */
enum { STENCIL_GROUPS = 512, SHALLOW_STENCIL_GROUPS = 1024, STENCIL_LEAST_DEPTH = 16 };

/* A wave is as many groups as the GPU runs at once. Starting and ending a group costs as much as SETUP_PLANES planes.
 */
enum { MOST_WAVES = 4, SETUP_PLANES = 3 };

#define DENSE_ENTRIES(radius) GPU_ONLY_KERNEL(dense_##radius) GPU_ONLY_KERNEL(dense_flat_##radius)
#define SEPARABLE_ENTRY(radius) GPU_ONLY_KERNEL(separable_##radius)
EACH_DENSE_RADIUS(DENSE_ENTRIES)
EACH_SEPARABLE_RADIUS(SEPARABLE_ENTRY)

struct Stencil {
    Kernel *kernel;
    int radius;
    bool separable, flat;
};

#define DENSE_STENCILS(radius) {&kernel_dense_flat_##radius, radius, false, true}, {&kernel_dense_##radius, radius},
#define SEPARABLE_STENCIL(radius) {&kernel_separable_##radius, radius, true},
static const Stencil stencils[] = {EACH_DENSE_RADIUS(DENSE_STENCILS) EACH_SEPARABLE_RADIUS(SEPARABLE_STENCIL)};

const Stencil *stencil_for(const Tuning *tuning, const TapPasses *taps)
{
    const int32_t *reach = taps->reach;
    for (int i = 0; tuning->has_warps && i < COUNT_OF(stencils); i++)
        if (stencils[i].separable == taps->separable && (!stencils[i].flat || reach[2] == 0) &&
            stencils[i].radius >= max_i(reach[0], max_i(reach[1], reach[2])))
            return &stencils[i];
    return NULL;
}

/* Returns whether any weight that the stencil will use is 0. */
static bool set_weights(const TapPasses *taps, const Stencil *stencil, StencilArgs *args)
{
    const int radius = stencil->radius, width = 2 * radius + 1;
    int64_t count = 0;
    for (int axis = 0; stencil->separable && axis < 3; axis++)
        args->lines[axis][radius] = 1;
    for (const TapList *list = taps->passes; list < taps->passes + taps->pass_count; list++) {
        if (stencil->separable)
            args->lines[list->axis][radius] = 0;
        for (const Tap *tap = list->taps; tap < list->taps + list->count; tap++, count++) {
            const int32_t *offset = tap->offset;
            if (stencil->separable)
                args->lines[list->axis][radius + offset[list->axis]] = tap->weight;
            else
                args->dense[stencil->flat ? 0 : radius + offset[2]][radius + offset[1]][radius + offset[0]] =
                    tap->weight;
        }
    }
    args->flat = stencil->separable ? taps->passes[0].axis != 2 : stencil->flat;
    int depth = args->flat ? 0 : width;
    return count < (stencil->separable ? 2 * width + depth : width * width * max_i(depth, 1));
}

/* The larger dense stencils are bound by arithmetic, so z is cut such that the last wave leaves few processors idle. */
static TileShape in_whole_waves(const Tuning *tuning, TileShape shape, Block block, int radius)
{
    const int64_t tiles = divide_up(block.size[0], shape.width) * divide_up(block.size[1], shape.height);
    const int64_t wave = (int64_t)tuning->processors * DENSE_GROUPS_AT_ONCE(radius);
    int64_t fewest_planes = INT64_MAX;
    for (int64_t cuts = 1; cuts == 1 || (cuts <= block.size[2] && tiles * cuts <= MOST_WAVES * wave); cuts++) {
        const int64_t planes =
            divide_up(tiles * cuts, wave) * (divide_up(block.size[2], cuts) + 2 * radius + SETUP_PLANES);
        if (planes < fewest_planes) {
            fewest_planes = planes;
            shape.groups = tiles * cuts;
        }
    }
    shape.least_depth = 1;
    return shape;
}

static Status launch_stencil(Compute *compute, const Stencil *stencil, StencilArgs *args, FloatOutput *target)
{
    TileShape shape = {DENSE_TILE_WIDTH, DENSE_TILE_HEIGHT(stencil->radius), args->flat ? 1 : STENCIL_LEAST_DEPTH,
                       STENCIL_GROUPS};
    if (stencil->separable)
        shape.width = shape.height = SEPARABLE_TILE;
    else if (stencil->radius == 1)
        shape.groups = SHALLOW_STENCIL_GROUPS;
    else if (!args->flat)
        shape = in_whole_waves(compute->tuning, shape, args->tiling.block, stencil->radius);
    return launch_tiles(compute, stencil->kernel, args, &args->tiling, shape, target);
}

Status stencil_run(Compute *compute, const Stencil *stencil, const TapPasses *taps, const Volume *input, Block block,
                   FloatOutput *target, bool *done)
{
    *done = block_index(&input->held, 0, 0, 1) <= INT32_MAX;
    if (!*done)
        return STATUS_OK;
    StencilArgs args = {.tiling.block = block, .input = *input, .output = target->values};
    const bool has_zeros = set_weights(taps, stencil, &args);
    if (!has_zeros)
        return launch_stencil(compute, stencil, &args, target);

    /* The moments count the NaNs in the result, and go to the target only if there are none. */
    FloatOutput trial = {target->values};
    Moments moments;
    TRY(transfer_alloc_zeroed(compute, "trial moments", sizeof moments, &trial.moments));
    TRY(launch_stencil(compute, stencil, &args, &trial));
    TRY(compute_download(compute, &moments, trial.moments, sizeof moments));
    *done = moments.missing == 0;
    if (*done && target->moments) {
        MergePartialsArgs merge = {trial.moments, 1, target->moments};
        LAUNCH(compute, merge_partials, 1, &merge);
        target->tallied = true;
    }
    compute_free(compute, trial.moments);
    return STATUS_OK;
}
