#include "kernels/grid/fft_convolution.h"

#include "kernels/grid/fft.h"
#include "kernels/grid/march_launch.h"

/* A tile has at least one outer pass, of at least one whole step. */
enum {
    OUTER_PASS_BITS = 2 * FFT_STEP_BITS,
    LEAST_TILE_BITS = FFT_GROUP_BITS + FFT_STEP_BITS,
    MOST_TILE_BITS = 29,
    MOST_PASSES = 4
};

/* A pass through memory costs about as much as so many stages. */
enum { PASS_COST = 8 };

typedef struct {
    Compute *compute;
    FftArgs args;
    FftPass passes[MOST_PASSES]; /* the outermost first */
    int pass_count;
    int64_t batch_pairs;
    Volume kernel;
    Complex *spectrum;
} Transform;

static int outer_pass_count(int tile_bits)
{
    return (int)divide_up(tile_bits - FFT_GROUP_BITS, OUTER_PASS_BITS);
}

static int root_bits(const FftTiling *tiling)
{
    return max_i(tiling->bits[0], max_i(tiling->bits[1], tiling->bits[2]));
}

static size_t pair_bytes(const FftTiling *tiling)
{
    return sizeof(Complex) << fft_tile_bits(tiling);
}

/* The weights, their spectrum, the roots and a flag. */
static size_t fixed_bytes(const int32_t kernel_size[3], const FftTiling *tiling)
{
    size_t weights = (size_t)kernel_size[0] * kernel_size[1] * kernel_size[2] * sizeof(float);
    return weights + pair_bytes(tiling) + (sizeof(Complex) << root_bits(tiling)) + sizeof(uint32_t);
}

static int64_t batch_pairs(const Tuning *tuning, const int32_t kernel_size[3], const FftTiling *tiling, size_t room)
{
    size_t wanted = max_size(tuning->fft_batch_bytes, pair_bytes(tiling));
    size_t fitting = min_size(wanted, room - fixed_bytes(kernel_size, tiling)) / pair_bytes(tiling);
    return min_i64((int64_t)fitting, divide_up(fft_tile_count(tiling), 2));
}

static int top_axis(const FftTiling *tiling)
{
    return tiling->bits[2] ? 2 : tiling->bits[1] ? 1 : 0;
}

/* False if the kernel does not fit in such a tile, or the passes cannot take it. */
static bool lay_tiles(const int32_t kernel_size[3], Block block, FftTiling *tiling)
{
    for (int axis = 0; axis < 3; axis++) {
        int32_t size = kernel_size[axis];
        tiling->step[axis] = (1 << tiling->bits[axis]) - (size - 1);
        if (tiling->step[axis] < 1)
            return false;
        tiling->tiles[axis] = (int32_t)divide_up(block.size[axis], tiling->step[axis]);
        tiling->origin[axis] = block.first[axis] + size / 2 - (size - 1);
    }
    return tiling->bits[top_axis(tiling)] >= FFT_STEP_BITS && fft_tile_count(tiling) <= INT32_MAX;
}

static bool choose_tiling(const int32_t kernel_size[3], Block block, size_t room, FftTiling *best)
{
    double least_cost = INFINITY;
    for (int bits = LEAST_TILE_BITS; bits <= MOST_TILE_BITS; bits++)
        for (int x = bits; x >= 0; x--)
            for (int y = bits - x; y >= 0; y--) {
                FftTiling tiling = {.bits = {x, y, bits - x - y}};
                if (!lay_tiles(kernel_size, block, &tiling) ||
                    fixed_bytes(kernel_size, &tiling) + pair_bytes(&tiling) > room)
                    continue;
                double transforms = (double)(2 * divide_up(fft_tile_count(&tiling), 2) + 1);
                double cost = ldexp(transforms, bits) * (bits + PASS_COST * (outer_pass_count(bits) + 1));
                if (cost < least_cost) {
                    least_cost = cost;
                    *best = tiling;
                }
            }
    return least_cost < INFINITY;
}

size_t fft_convolution_bytes(const Tuning *tuning, const int32_t kernel_size[3], Block block, size_t room)
{
    FftTiling tiling = {0};
    if (!choose_tiling(kernel_size, block, room, &tiling))
        return 0;
    return fixed_bytes(kernel_size, &tiling) +
           (size_t)batch_pairs(tuning, kernel_size, &tiling, room) * pair_bytes(&tiling);
}

static int axis_start(const FftTiling *tiling, int bit)
{
    int start = 0;
    for (int axis = 0; start + tiling->bits[axis] <= bit; axis++)
        start += tiling->bits[axis];
    return start;
}

/* `bits` are those of a cell's number that the stage's step holds. */
static FftStage plan_stage(const FftTiling *tiling, const int *bits, int in_step)
{
    const int bit = bits[in_step], start = axis_start(tiling, bit);
    FftStage stage = {true, (1u << bit) - (1u << start), start, root_bits(tiling) - (bit - start + 1)};
    for (int turn = 0; turn < 1 << in_step; turn++) {
        double share = 0;
        for (int lower = 0; lower < in_step; lower++)
            share += turn >> lower & 1 && bits[lower] >= start ? ldexp(1, bits[lower] - bit - 1) : 0;
        stage.turns[turn] = (Complex){(float)cos(2 * PI * share), (float)-sin(2 * PI * share)};
    }
    return stage;
}

static FftPass plan_pass(const FftTiling *tiling, int low, int high)
{
    FftPass pass = {.low = low, .high = high};
    int run_bits = FFT_GROUP_BITS - (high - low), bits[FFT_GROUP_BITS];
    for (int place = 0; place < FFT_GROUP_BITS; place++) {
        int step = place / FFT_STEP_BITS, in_step = place % FFT_STEP_BITS;
        bits[place] = place < run_bits ? place : place - run_bits + low;
        if (place >= run_bits)
            pass.stages[step][in_step] = plan_stage(tiling, &bits[place - in_step], in_step);
    }
    return pass;
}

static void plan_passes(Transform *transform)
{
    const FftTiling *tiling = &transform->args.tiling;
    int high = fft_tile_bits(tiling);
    for (int left = outer_pass_count(high); left > 0; left--) {
        int low = high - (int)divide_up(high - FFT_GROUP_BITS, left);
        transform->passes[transform->pass_count++] = plan_pass(tiling, low, high);
        high = low;
    }
    transform->passes[transform->pass_count++] = plan_pass(tiling, 0, high);
}

/* Forward; and with a spectrum, times that and back. */
static void run_passes(const Transform *transform, FftArgs args, int64_t pairs, const Complex *spectrum)
{
    const int inner = transform->pass_count - 1, last = spectrum ? 2 * inner : inner;
    args.spectrum = spectrum;
    args.top_axis = top_axis(&args.tiling);
    for (int i = 0; i <= last; i++) {
        int pass = i <= inner ? i : last - i;
        args.pass = transform->passes[pass];
        args.is_outermost = pass == 0;
        Kernel *kernel = i < inner    ? &kernel_fft_outer_forward
                         : i == inner ? &kernel_fft_inner
                                      : &kernel_fft_outer_inverse;
        compute_launch(transform->compute, kernel, &args, pairs << (fft_tile_bits(&args.tiling) - FFT_GROUP_BITS));
    }
}

static Status convolve_content(const Transform *transform, FftContent of_input, FftContent of_kernel)
{
    FftArgs args = transform->args;
    const int *bits = args.tiling.bits;
    args.tiling = (FftTiling){.bits = {bits[0], bits[1], bits[2]}, .tiles = {1, 1, 1}};
    args.input = transform->kernel;
    args.content = of_kernel;
    args.pairs = transform->spectrum;
    run_passes(transform, args, 1, NULL);

    args = transform->args;
    args.content = of_input;
    int64_t pairs = divide_up(fft_tile_count(&args.tiling), 2);
    for (; args.first_pair < pairs; args.first_pair += transform->batch_pairs) {
        TRY(compute_progress(transform->compute, 0));
        run_passes(transform, args, min_i64(transform->batch_pairs, pairs - args.first_pair), transform->spectrum);
    }
    return STATUS_OK;
}

static Status allocate(Transform *transform, const float *weights)
{
    Compute *compute = transform->compute;
    FftArgs *args = &transform->args;
    Volume *kernel = &transform->kernel;
    size_t bytes = pair_bytes(&args->tiling);
    TRY(compute_upload_new(compute, "weights", weights, block_cells(kernel->held) * sizeof *weights, &kernel->data));
    TRY(compute_alloc(compute, "kernel spectrum", bytes, &transform->spectrum));
    TRY(compute_alloc(compute, "FFT tiles", (size_t)transform->batch_pairs * bytes, &args->pairs));
    TRY(DEVICE_NEW(compute, "gap flag", 1, &args->has_gaps));
    compute_fill(compute, args->has_gaps, 0, sizeof *args->has_gaps);

    FftRootsArgs roots = {.bits = root_bits(&args->tiling)};
    TRY(DEVICE_NEW(compute, "FFT roots", 1 << roots.bits, &roots.roots));
    LAUNCH(compute, fft_roots, 1 << roots.bits, &roots);
    args->roots = roots.roots;
    return STATUS_OK;
}

Status fft_convolve(Compute *compute, const float *weights, const int32_t kernel_size[3], size_t room,
                    const Volume *input, Block block, float *output)
{
    Transform transform = {compute, .args = {.input = *input, .block = block, .output = output},
                           .kernel = {.dtype = DTYPE_F32, .channels = 1, .border = BORDER_CONSTANT}};
    if (!choose_tiling(kernel_size, block, room, &transform.args.tiling))
        return FAIL(STATUS_INTERNAL, "no FFT tile fits in the memory that was planned for it");
    memcpy(transform.kernel.size, kernel_size, sizeof transform.kernel.size);
    transform.kernel.held = volume_whole(&transform.kernel);
    transform.batch_pairs = batch_pairs(compute->tuning, kernel_size, &transform.args.tiling, room);
    plan_passes(&transform);

    int64_t mark = compute_mark(compute);
    uint32_t has_gaps;
    TRY(allocate(&transform, weights));
    TRY(convolve_content(&transform, FFT_VALUES, FFT_VALUES));
    TRY(compute_download(compute, &has_gaps, transform.args.has_gaps, sizeof has_gaps));
    if (has_gaps)
        TRY(convolve_content(&transform, FFT_GAPS, FFT_FOOTPRINT));
    compute_free_since(compute, mark);
    return STATUS_OK;
}
