#include "kernels/grid/convolution.h"

#include "kernels/backend/compute.h"
#include "kernels/grid/column_convolution.h"
#include "kernels/grid/fft_convolution.h"
#include "kernels/grid/stencil.h"

/* Groups are few and deep, because each reads a halo along z before its first output. The smallest stencil
 * waits only for memory, which is faster when neighbouring groups keep in step. */
enum { STENCIL_GROUPS = 512, SHALLOW_STENCIL_GROUPS = 1024, STENCIL_LEAST_DEPTH = 16 };

/* A group takes as long to start and to end as over SETUP_PLANES. */
enum { MOST_WAVES = 4, SETUP_PLANES = 3 };

/* For each of the CPU's threads. */
enum { LAYER_CELLS = 1 << 17 };

/* The CPU's tiles are long where the taps reach, so that they copy little more than their own cells. */
static March tiles_for_taps(const Tuning *tuning, Block block, const int32_t reach[3])
{
    if (tuning->has_warps)
        return march_in_tiles(block, TAPS_GPU_WIDTH, 1, 1);
    int32_t height = !reach[2] ? TAPS_CPU_ROWS : reach[1] ? 2 * TAPS_CPU_BAND : TAPS_CPU_BAND;
    return march_in_tiles(block, TAPS_CPU_WIDTH, height, TAPS_CPU_ROWS / height);
}

static bool suits_line_kernel(const Tuning *tuning, const TapsArgs *args)
{
    const int32_t *reach = args->reach, first = args->march.block.first[0], width = args->march.block.size[0];
    const bool is_line = !reach[0] && !(reach[1] && reach[2]) && args->tap_count == 2 * (reach[1] + reach[2]) + 1;
    return !tuning->has_warps && is_line && args->tap_count >= TAPS_CPU_BAND && args->tap_count <= LINE_MOST_TAPS &&
           first == 0 && width == args->input.size[0] && width >= LINE_STRIP;
}

static Status run_taps(Compute *compute, const TapList *list, TapsArgs args)
{
    args.tap_count = list->count;
    TRY(compute_upload_new(compute, "taps", list->taps, (size_t)list->count * sizeof(Tap), &args.taps));
    args.march = tiles_for_taps(compute->tuning, args.march.block, args.reach);
    int64_t tiles = march_groups(&args.march);
    int64_t products = max_i64(list->count, 1) * block_cells(march_tile(&args.march, 0));
    int64_t each = max_i64(divide_up(compute->tuning->tap_products, products), compute->tuning->processors);
    Kernel *kernel = suits_line_kernel(compute->tuning, &args) ? &kernel_apply_line : &kernel_apply_taps;
    for (; args.first_tile < tiles; args.first_tile += each) {
        if (args.first_tile > 0)
            TRY(compute_wait(compute));
        TRY(compute_progress(compute, 0));
        compute_launch(compute, kernel, &args, min_i64(each, tiles - args.first_tile));
    }
    compute_free(compute, args.taps);
    return STATUS_OK;
}

/* Makes the output of a line's pass the input of the next. Along that line's axis it is numbered as the target is. */
static void follow_pass(const TapList *list, const TapsArgs *pass, Volume *input, Block *block)
{
    double sum = 0;
    for (int64_t i = 0; i < list->count; i++)
        sum += list->taps[i].weight;
    input->border_value = (float)(sum * input->border_value);
    input->data = pass->output;
    input->held = pass->march.block;
    input->size[list->axis] = block->size[list->axis];
    input->held.first[list->axis] = block->first[list->axis] = 0;
}

static Status run_layer(Compute *compute, const Convolution *convolution, Volume input, Block block, float *between,
                        float *output)
{
    const int count = convolution->pass_count;
    for (int pass = 0; pass < count; pass++) {
        const TapList *list = &convolution->passes[pass];
        TapsArgs args = {.input = input, .march.block = block, .output = (count - pass) % 2 ? output : between};
        for (int axis = 0; axis < 3; axis++)
            args.reach[axis] = !convolution->separable || axis == list->axis ? convolution->reach[axis] : 0;
        for (int later = pass + 1; later < count; later++) {
            int axis = convolution->passes[later].axis;
            args.march.block.first[axis] = 0;
            args.march.block.size[axis] = input.size[axis];
        }
        TRY(run_taps(compute, list, args));
        follow_pass(list, &args, &input, &block);
    }
    return STATUS_OK;
}

/* The CPU takes the block in layers, so that each pass finds the one before in its cache. No later pass reaches along
 * the first one's axis, so layers need not overlap. */
static Status run_passes(Compute *compute, const Convolution *convolution, Volume input, Block block, float *output)
{
    if (convolution->pass_count == 1)
        return run_layer(compute, convolution, input, block, NULL, output);
    const int axis = convolution->passes[0].axis;
    const int32_t size = block.size[axis];
    const int64_t area = block_cells(block) / size;
    int64_t depth = size;
    if (!compute->tuning->has_warps && (axis == 2 || block.size[2] == 1)) {
        int64_t tile = axis == 2 ? TAPS_CPU_ROWS / TAPS_CPU_BAND : TAPS_CPU_ROWS;
        depth = min_i64(tile * divide_up((int64_t)LAYER_CELLS * compute->tuning->processors, tile * area), size);
    }
    float *between;
    TRY(DEVICE_NEW(compute, "between passes", depth * area, &between));
    for (int64_t done = 0; done < size; done += depth) {
        Block layer = block;
        layer.first[axis] += (int32_t)done;
        layer.size[axis] = (int32_t)min_i64(depth, size - done);
        TRY(run_layer(compute, convolution, input, layer, between, output + done * area));
    }
    compute_free(compute, between);
    return STATUS_OK;
}

typedef struct {
    Kernel *kernel;
    int radius;
    bool separable, flat;
} Stencil;

#define DENSE_STENCILS(radius) {&kernel_dense_flat_##radius, radius, false, true}, {&kernel_dense_##radius, radius},
#define SEPARABLE_STENCIL(radius) {&kernel_separable_##radius, radius, true},
static const Stencil stencils[] = {EACH_DENSE_RADIUS(DENSE_STENCILS) EACH_SEPARABLE_RADIUS(SEPARABLE_STENCIL)};

/* The smallest that will do, or NULL. */
static const Stencil *find_stencil(const Convolution *convolution)
{
    const int32_t *reach = convolution->reach;
    for (int i = 0; convolution->use_stencils && i < COUNT_OF(stencils); i++)
        if (stencils[i].separable == convolution->separable && (!stencils[i].flat || reach[2] == 0) &&
            stencils[i].radius >= max_i(reach[0], max_i(reach[1], reach[2])))
            return &stencils[i];
    return NULL;
}

/* Returns whether any weight that the stencil will use is 0. */
static bool set_weights(const Convolution *convolution, const Stencil *stencil, StencilArgs *args)
{
    const int radius = stencil->radius, width = 2 * radius + 1;
    int64_t count = 0;
    for (int axis = 0; stencil->separable && axis < 3; axis++)
        args->lines[axis][radius] = 1;
    for (const TapList *list = convolution->passes; list < convolution->passes + convolution->pass_count; list++) {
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
    args->flat = stencil->separable ? convolution->passes[0].axis != 2 : stencil->flat;
    int depth = args->flat ? 0 : width;
    return count < (stencil->separable ? 2 * width + depth : width * width * max_i(depth, 1));
}

/* The larger dense stencils wait for arithmetic, so a last wave of groups that leaves processors idle is all loss. */
static MarchShape in_whole_waves(const Tuning *tuning, MarchShape shape, Block block, int radius)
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

static Status launch_stencil(Compute *compute, const Stencil *stencil, StencilArgs *args, Block block,
                             FloatOutput *target)
{
    MarchShape shape = {DENSE_TILE_WIDTH, DENSE_TILE_HEIGHT(stencil->radius), args->flat ? 1 : STENCIL_LEAST_DEPTH,
                        STENCIL_GROUPS};
    if (stencil->separable)
        shape.width = shape.height = SEPARABLE_TILE;
    else if (stencil->radius == 1)
        shape.groups = SHALLOW_STENCIL_GROUPS;
    else if (!args->flat)
        shape = in_whole_waves(compute->tuning, shape, block, stencil->radius);
    TRY(march_begin(compute, block, shape, target, &args->march));
    compute_launch(compute, stencil->kernel, args, march_groups(&args->march));
    march_end(compute, &args->march, target);
    return STATUS_OK;
}

/* Zeros in a stencil carry a NaN further than the kernel reaches, so its result stands only if it has no NaN. */
static Status try_stencil(Compute *compute, const Stencil *stencil, StencilArgs *args, Block block, FloatOutput *target,
                          bool *stands)
{
    FloatOutput trial = {target->values};
    Moments figures;
    TRY(transfer_alloc_zeroed(compute, "trial figures", sizeof figures, &trial.figures));
    TRY(launch_stencil(compute, stencil, args, block, &trial));
    TRY(compute_download(compute, &figures, trial.figures, sizeof figures));
    *stands = figures.missing == 0;
    if (*stands && target->figures) {
        MergePartialsArgs merge = {trial.figures, 1, target->figures};
        LAUNCH(compute, merge_partials, 1, &merge);
        target->tallied = true;
    }
    compute_free(compute, trial.figures);
    return STATUS_OK;
}

Status convolution_run(Compute *compute, const Convolution *convolution, const Volume *input, Block block,
                       FloatOutput *target)
{
    if (convolution->fft_room)
        return (convolution->by_columns ? column_convolve : fft_convolve)(
            compute, convolution->weights, convolution->size, convolution->fft_room, input, block, target->values);
    const Stencil *stencil = find_stencil(convolution);
    bool done = false;
    if (stencil && block_index(&input->held, 0, 0, 1) <= INT32_MAX) {
        StencilArgs args = {.input = *input, .output = target->values};
        if (!set_weights(convolution, stencil, &args))
            return launch_stencil(compute, stencil, &args, block, target);
        TRY(try_stencil(compute, stencil, &args, block, target, &done));
    }
    return done ? STATUS_OK : run_passes(compute, convolution, *input, block, target->values);
}

static int64_t tap_count(const Convolution *convolution)
{
    int64_t count = 0;
    for (int pass = 0; pass < convolution->pass_count; pass++)
        count += convolution->passes[pass].count;
    return count;
}

size_t convolution_bytes(const Convolution *convolution, Block block)
{
    size_t between = convolution->pass_count > 1 ? (size_t)block_cells(block) * sizeof(float) : 0;
    size_t passes = between + (size_t)tap_count(convolution) * sizeof(Tap);
    return max_size(convolution->fft_room, max_size(passes, march_bytes(block) + sizeof(Moments)));
}

double convolution_cell_ns(const Convolution *convolution)
{
    return convolution->fft_room ? 0.04
                                 : 0.003 + (find_stencil(convolution) ? 4e-5 : 2e-4) * (double)tap_count(convolution);
}
