#include "kernels/grid/fft.h"

#include "kernels/backend/compute.h"

/* A tile has at least one outer pass, of at least one whole step. */
enum {
    OUTER_PASS_BITS = 2 * FFT_STEP_BITS,
    LEAST_TILE_BITS = FFT_GROUP_BITS + FFT_STEP_BITS,
    MOST_TILE_BITS = 29,
    MOST_PASSES = 4
};

/* A pass through memory costs about as much as so many stages. */
enum { PASS_COST = 8 };

static int outer_pass_count(int tile_bits)
{
    return (int)divide_up(tile_bits - FFT_GROUP_BITS, OUTER_PASS_BITS);
}

static int32_t longest_side(const FftTiling *tiling)
{
    return max_i(tiling->side[0], max_i(tiling->side[1], tiling->side[2]));
}

static int top_axis(const FftTiling *tiling)
{
    return tiling->side[2] > 1 ? 2 : tiling->side[1] > 1 ? 1 : 0;
}

static FftCost cost_of(const FftTiling *tiling)
{
    if (tiling->side[top_axis(tiling)] < FFT_THREAD_CELLS || fft_tile_count(tiling) > INT32_MAX)
        return (FftCost){INFINITY};
    const int bits = __builtin_ctz(tiling->side[0] * tiling->side[1] * tiling->side[2]);
    const double transforms = (double)(2 * divide_up(fft_tile_count(tiling), 2) + 1);
    return (FftCost){ldexp(transforms, bits) * (bits + PASS_COST * (outer_pass_count(bits) + 1)),
                     sizeof(Complex) << bits,
                     sizeof(Complex) << bits,
                     {longest_side(tiling)}};
}

static void propose_sides(FftPlan *plan)
{
    for (int bits = LEAST_TILE_BITS; bits <= MOST_TILE_BITS; bits++)
        for (int x = bits; x >= 0; x--)
            for (int y = bits - x; y >= 0; y--)
                fft_consider(plan, 1 << x, 1 << y, 1 << (bits - x - y), cost_of);
}

/* The lowest bit of the axis that `bit` belongs to. */
static int axis_start(const FftArgs *args, int bit)
{
    int start = 0;
    for (int axis = 0; start + args->bits[axis] <= bit; axis++)
        start += args->bits[axis];
    return start;
}

/* `bits` are those of a cell's number that the stage's step holds. */
static FftStage plan_stage(const FftArgs *args, const int *bits, int in_step)
{
    const int bit = bits[in_step], start = axis_start(args, bit);
    const int root_bits = __builtin_ctz(longest_side(&args->batch.tiling));
    FftStage stage = {true, (1u << bit) - (1u << start), start, root_bits - (bit - start + 1)};
    for (int turn = 0; turn < 1 << in_step; turn++) {
        double share = 0;
        for (int lower = 0; lower < in_step; lower++)
            share += turn >> lower & 1 && bits[lower] >= start ? ldexp(1, bits[lower] - bit - 1) : 0;
        stage.turns[turn] = (Complex){(float)cos(2 * PI * share), (float)-sin(2 * PI * share)};
    }
    return stage;
}

static FftPass plan_pass(const FftArgs *args, int low, int high)
{
    FftPass pass = {.low = low, .high = high};
    int run_bits = FFT_GROUP_BITS - (high - low), bits[FFT_GROUP_BITS];
    for (int place = 0; place < FFT_GROUP_BITS; place++) {
        int step = place / FFT_STEP_BITS, in_step = place % FFT_STEP_BITS;
        bits[place] = place < run_bits ? place : place - run_bits + low;
        if (place >= run_bits)
            pass.stages[step][in_step] = plan_stage(args, &bits[place - in_step], in_step);
    }
    return pass;
}

static void run(Compute *compute, FftBatch batch, int64_t pairs)
{
    FftArgs args = {.batch = batch, .top_axis = top_axis(&batch.tiling)};
    for (int axis = 0; axis < 3; axis++)
        args.tile_bits += args.bits[axis] = __builtin_ctz(batch.tiling.side[axis]);

    FftPass passes[MOST_PASSES]; /* the outermost first */
    const int inner = outer_pass_count(args.tile_bits), last = batch.spectrum ? 2 * inner : inner;
    for (int pass = 0, high = args.tile_bits; pass <= inner; high = passes[pass++].low)
        passes[pass] =
            plan_pass(&args, pass == inner ? 0 : high - (int)divide_up(high - FFT_GROUP_BITS, inner - pass), high);
    for (int i = 0; i <= last; i++) {
        const int pass = i <= inner ? i : last - i;
        args.pass = passes[pass];
        args.is_outermost = pass == 0;
        Kernel *kernel = i < inner    ? &kernel_fft_outer_forward
                         : i == inner ? &kernel_fft_inner
                                      : &kernel_fft_outer_inverse;
        compute_launch(compute, kernel, &args, pairs << (args.tile_bits - FFT_GROUP_BITS));
    }
}

const Fft radix2_fft = {propose_sides, run};
