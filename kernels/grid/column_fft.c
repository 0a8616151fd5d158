/* The CPU's transform for overlap_save.h. It transforms along y and z alone, and convolves along x with taps between
 * the forward transform and the inverse. So every step works on whole rows, and nothing moves within a vector.
 *
 * A pair of tiles is stored by z, y and x, and each row as complex vectors: a vector of neighbouring cells of the one
 * tile, then the same cells of the other. A butterfly combines whole rows. */
#include "kernels/backend/compute.h"
#include "kernels/grid/overlap_save.h"
#include "kernels/grid/rows_cpu.h"

typedef struct {
    FloatVector re, im;
} ComplexVector;

SPECIALIZED ComplexVector broadcast(Complex value)
{
    return (ComplexVector){vector_of(value.re), vector_of(value.im)};
}

SPECIALIZED ComplexVector complex_times(ComplexVector a, ComplexVector b)
{
    return (ComplexVector){vector_fma(a.re, b.re, -a.im * b.im), vector_fma(a.re, b.im, a.im * b.re)};
}

/* GCC copies a struct in half vectors, and a load of a whole one then waits for both stores. */
SPECIALIZED void complex_copy(ComplexVector *to, const ComplexVector *from)
{
    to->re = from->re;
    to->im = from->im;
}

/* A tile's outputs along x come in whole strips. Its sides along y and z are products of twos and threes. */
enum {
    STRIP = 32,
    STRIP_VECTORS = STRIP / (int)VECTOR,
    MOST_SIDE = 4096,
    MOST_KERNEL = 2048,
    MOST_WIDTH = MOST_SIDE + MOST_KERNEL
};

/* In complex vectors. The pitches are odd, so that the rows of one butterfly fall in different sets of the cache. */
typedef struct {
    int64_t width, row, plane, pair;
} ColumnPitches;

static ColumnPitches column_pitches(const FftTiling *tiling, int32_t width)
{
    const int64_t vectors = divide_up(width, VECTOR), row = vectors | 1, plane = row * tiling->side[1] | 1;
    return (ColumnPitches){vectors, row, plane, plane * tiling->side[2]};
}

static int32_t column_kernel_size(const FftTiling *tiling, int axis)
{
    return tiling->side[axis] - tiling->step[axis] + 1;
}

/* Columns that are transformed side by side, in place. The forward transform decimates in frequency and the inverse in
 * time, so the frequencies stay in a scrambled order, which a product of two spectra does not mind. */
typedef struct {
    ComplexVector *first;
    int count; /* of rows: a product of twos and threes */
    int64_t pitch, width;
    const Complex *roots; /* exp(-2πi k / count), `root_step` apart */
    int64_t root_step;
} Columns;

SPECIALIZED ComplexVector complex_sum(ComplexVector a, ComplexVector b)
{
    return (ComplexVector){a.re + b.re, a.im + b.im};
}

SPECIALIZED ComplexVector complex_difference(ComplexVector a, ComplexVector b)
{
    return (ComplexVector){a.re - b.re, a.im - b.im};
}

/* Times -i, or i for the inverse. */
SPECIALIZED ComplexVector quarter_turn(ComplexVector a, bool inverse)
{
    return inverse ? (ComplexVector){-a.im, a.re} : (ComplexVector){a.im, -a.re};
}

SPECIALIZED void small_transform(ComplexVector at[4], int radix, bool inverse)
{
    if (radix == 2) {
        const ComplexVector difference = complex_difference(at[0], at[1]);
        at[0] = complex_sum(at[0], at[1]);
        at[1] = difference;
    } else if (radix == 3) {
        const float sine = 0.866025404f;
        const ComplexVector sum = complex_sum(at[1], at[2]),
                            turned = quarter_turn(complex_difference(at[1], at[2]), inverse);
        const ComplexVector middle = (ComplexVector){at[0].re - 0.5f * sum.re, at[0].im - 0.5f * sum.im};
        const ComplexVector across = (ComplexVector){sine * turned.re, sine * turned.im};
        at[0] = complex_sum(at[0], sum);
        at[1] = complex_sum(middle, across);
        at[2] = complex_difference(middle, across);
    } else {
        const ComplexVector even = complex_sum(at[0], at[2]), odd = complex_sum(at[1], at[3]);
        const ComplexVector middle = complex_difference(at[0], at[2]),
                            across = quarter_turn(complex_difference(at[1], at[3]), inverse);
        at[0] = complex_sum(even, odd);
        at[1] = complex_sum(middle, across);
        at[2] = complex_difference(even, odd);
        at[3] = complex_difference(middle, across);
    }
}

SPECIALIZED void butterfly_rows(const Columns *columns, int row, int radix, bool inverse, bool twiddled)
{
    const int64_t apart = columns->count / radix * columns->pitch;
    ComplexVector twiddles[4], *first = columns->first + row * columns->pitch, *end = first + columns->width;
    UNROLL
    for (int i = 1; i < radix; i++) {
        const Complex root = columns->roots[columns->root_step * i * row];
        twiddles[i] = broadcast((Complex){root.re, inverse ? -root.im : root.im});
    }
    for (; first < end; first++) {
        ComplexVector at[4];
        UNROLL
        for (int i = 0; i < radix; i++) {
            const ComplexVector cell = (ComplexVector){first[i * apart].re, first[i * apart].im};
            at[i] = twiddled && inverse && i ? complex_times(cell, twiddles[i]) : cell;
        }
        small_transform(at, radix, inverse);
        UNROLL
        for (int i = 0; i < radix; i++) {
            const ComplexVector cell = twiddled && !inverse && i ? complex_times(at[i], twiddles[i]) : at[i];
            complex_copy(&first[i * apart], &cell);
        }
    }
}

SPECIALIZED void run_radix(const Columns *columns, int radix, bool inverse)
{
    butterfly_rows(columns, 0, radix, inverse, false);
    for (int row = 1; row < columns->count / radix; row++)
        butterfly_rows(columns, row, radix, inverse, true);
}

DEVICE int first_radix(int count)
{
    return count % 4 == 0 ? 4 : count % 3 == 0 ? 3 : 2;
}

SPECIALIZED void run_stage(const Columns *columns, bool inverse)
{
    const int radix = first_radix(columns->count);
    if (radix == 4)
        run_radix(columns, 4, inverse);
    else if (radix == 3)
        run_radix(columns, 3, inverse);
    else
        run_radix(columns, 2, inverse);
}

/* Depth first, so that the later stages find their rows in the L1 cache. The inverse is not scaled. */
static void transform_columns(const Columns *columns, bool inverse)
{
    if (columns->count == 1)
        return;
    if (!inverse)
        run_stage(columns, false);
    const int radix = first_radix(columns->count);
    Columns part = *columns;
    part.count /= radix;
    part.root_step *= radix;
    for (int i = 0; i < radix; i++) {
        part.first = columns->first + part.pitch * part.count * i;
        transform_columns(&part, inverse);
    }
    if (inverse)
        run_stage(columns, true);
}

/* Each is launched over the planes of a batch: of one z, of one y, and of one z that has outputs. */
KERNEL_DECLARE(column_fft_forward, FftBatch);
KERNEL_DECLARE(column_fft_inner, FftBatch);
KERNEL_DECLARE(column_fft_inverse, FftBatch);

/* A row of a pair, with its two tiles apart. */
typedef union {
    float cells[2][MOST_WIDTH];
    FloatVector vectors[2][MOST_WIDTH / (int)VECTOR];
} SplitRow;

/* Where a tile's outputs start in the block. False for the partner of an odd last tile. */
static bool find_corner(const FftBatch *args, int64_t pair, int part, int32_t corner[3])
{
    const FftTiling *tiling = &args->tiling;
    const Block tiles = {.size = {tiling->tiles[0], tiling->tiles[1], tiling->tiles[2]}};
    const int64_t tile = 2 * (args->first_pair + pair) + part;
    block_cell(&tiles, tile, corner);
    for (int axis = 0; axis < 3; axis++)
        corner[axis] *= tiling->step[axis];
    return tile < block_cells(tiles);
}

static void split_row(const ComplexVector *vectors, int64_t count, SplitRow *row)
{
    for (int64_t i = 0; i < count; i++) {
        row->vectors[0][i] = vectors[i].re;
        row->vectors[1][i] = vectors[i].im;
    }
}

static void take_content(const FftBatch *args, float *cells, int count)
{
    int gaps = 0;
    for (int x = 0; x < count; x++)
        gaps |= !isfinite(cells[x]);
    if (gaps)
        atomic_max_u32(args->has_gaps, 1);
    if (gaps || args->content != FFT_VALUES)
        for (int x = 0; x < count; x++)
            fft_take_content(&args->content, &cells[x]);
}

CPU_KERNEL(column_fft_forward, args, begin, end, 1)
{
    const int32_t *side = args->tiling.side, *origin = args->tiling.origin;
    const ColumnPitches pitches = column_pitches(&args->tiling, side[0]);
    for (int64_t item = begin; item < end; item++) {
        const int64_t pair = item / side[2];
        const int32_t z = (int32_t)(item % side[2]);
        int32_t corners[2][3];
        find_corner(args, pair, 0, corners[0]);
        const int parts = 1 + find_corner(args, pair, 1, corners[1]);
        ComplexVector *plane = (ComplexVector *)args->pairs + pair * pitches.pair + z * pitches.plane;
        SplitRow row;
        for (int part = 0; part < 2; part++)
            memset(row.vectors[part], 0, (size_t)pitches.width * sizeof(FloatVector));
        for (int32_t y = 0; y < side[1]; y++) {
            for (int part = 0; part < parts; part++) {
                const int32_t *corner = corners[part];
                read_row(&args->input, origin[0] + corner[0], origin[1] + corner[1] + y, origin[2] + corner[2] + z,
                         side[0], row.cells[part]);
                take_content(args, row.cells[part], side[0]);
            }
            for (int64_t i = 0; i < pitches.width; i++) {
                plane[y * pitches.row + i].re = row.vectors[0][i];
                plane[y * pitches.row + i].im = row.vectors[1][i];
            }
        }
        transform_columns(&(Columns){plane, side[1], pitches.row, pitches.width, args->roots, 1}, false);
    }
}

/* Convolves a row along x with `count` complex weights, and leaves the outputs at its start. */
static void convolve_row(ComplexVector *vectors, int64_t width, int64_t outputs, const ComplexVector *weights,
                         int count)
{
    SplitRow row;
    split_row(vectors, width, &row);
    for (int64_t first = 0; first < outputs; first += STRIP_VECTORS) {
        ComplexVector sums[STRIP_VECTORS] = {0};
        for (unsigned tap = 0; tap < (unsigned)count; tap++) {
            const ComplexVector *held = &weights[tap / VECTOR];
            const ComplexVector weight = broadcast((Complex){held->re[tap % VECTOR], held->im[tap % VECTOR]});
            UNROLL
            for (int i = 0; i < STRIP_VECTORS; i++) {
                const int64_t x = (first + i) * VECTOR + count - 1 - tap;
                const FloatVector re = *(const UnalignedVector *)&row.cells[0][x],
                                  im = *(const UnalignedVector *)&row.cells[1][x];
                sums[i].re = vector_fma(-weight.im, im, vector_fma(weight.re, re, sums[i].re));
                sums[i].im = vector_fma(weight.im, re, vector_fma(weight.re, im, sums[i].im));
            }
        }
        UNROLL
        for (int i = 0; i < STRIP_VECTORS; i++)
            complex_copy(&vectors[first + i], &sums[i]);
    }
}

CPU_KERNEL(column_fft_inner, args, begin, end, 1)
{
    const FftTiling *tiling = &args->tiling;
    const int32_t *side = tiling->side, taps = column_kernel_size(tiling, 0);
    const ColumnPitches pitches = column_pitches(tiling, side[0]), of_kernel = column_pitches(tiling, taps);
    for (int64_t item = begin; item < end; item++) {
        const int64_t y = item % side[1];
        ComplexVector *first = (ComplexVector *)args->pairs + item / side[1] * pitches.pair + y * pitches.row;
        Columns columns = {first, side[2], pitches.plane, pitches.width, args->roots + side[1], 1};
        transform_columns(&columns, false);
        if (!args->spectrum)
            continue;
        columns.width = tiling->step[0] / VECTOR;
        for (int32_t z = 0; z < side[2]; z++)
            convolve_row(first + z * pitches.plane, pitches.width, columns.width,
                         (const ComplexVector *)args->spectrum + y * of_kernel.row + z * of_kernel.plane, taps);
        transform_columns(&columns, true);
    }
}

static void write_row(const FftBatch *args, const float *restrict sums, int32_t x, int32_t y, int32_t z)
{
    if (y >= args->block.size[1] || z >= args->block.size[2])
        return;
    const float scale = 1 / (float)(args->tiling.side[1] * args->tiling.side[2]);
    const int count = min_i(args->tiling.step[0], args->block.size[0] - x);
    float *restrict output = args->output + block_index(&args->block, x, y, z);
    if (args->content == FFT_VALUES)
        for (int i = 0; i < count; i++)
            output[i] = scale * sums[i];
    else
        for (int i = 0; i < count; i++)
            output[i] = scale * sums[i] > 0.5f ? NAN : output[i];
}

/* The first rows and planes of a tile have wrapped around, and are no outputs. */
CPU_KERNEL(column_fft_inverse, args, begin, end, 1)
{
    const int32_t *side = args->tiling.side, *step = args->tiling.step;
    const ColumnPitches pitches = column_pitches(&args->tiling, side[0]);
    SplitRow row = {0};
    for (int64_t item = begin; item < end; item++) {
        const int64_t pair = item / step[2], width = step[0] / VECTOR;
        const int32_t z = (int32_t)(item % step[2]);
        int32_t corners[2][3];
        find_corner(args, pair, 0, corners[0]);
        const int parts = 1 + find_corner(args, pair, 1, corners[1]);
        ComplexVector *plane =
            (ComplexVector *)args->pairs + pair * pitches.pair + (z + side[2] - step[2]) * pitches.plane;
        transform_columns(&(Columns){plane, side[1], pitches.row, width, args->roots, 1}, true);
        for (int32_t y = 0; y < step[1]; y++) {
            split_row(plane + (y + side[1] - step[1]) * pitches.row, width, &row);
            for (int part = 0; part < parts; part++)
                write_row(args, row.cells[part], corners[part][0], corners[part][1] + y, corners[part][2] + z);
        }
    }
}

/* Rough cycles for one complex vector: to transform it there and back, for each bit of a side; to move it; for one tap;
 * and to touch its memory for the first time. Moving costs double for a pair that outgrows the last cache. */
enum { BIT_COST = 3, MOVE_COST = 30, TAP_COST = 2, FRESH_COST = 40, CACHE_BYTES = 8 << 20 };

static FftCost cost_of(const FftTiling *tiling)
{
    const int32_t *side = tiling->side, kernel_width = column_kernel_size(tiling, 0);
    const size_t pair = (size_t)column_pitches(tiling, side[0]).pair * sizeof(ComplexVector);
    const size_t spectrum = (size_t)column_pitches(tiling, kernel_width).pair * sizeof(ComplexVector);
    const double transform = BIT_COST * log2(side[1] * side[2]) + MOVE_COST * (pair > CACHE_BYTES ? 2 : 1);
    const double taps = (double)TAP_COST * kernel_width * tiling->step[0] / side[0];
    const double time = (double)divide_up(fft_tile_count(tiling), 2) * (double)pair * (transform + taps) +
                        (double)spectrum * transform / 2 + (double)(pair + spectrum) * FRESH_COST;
    return (FftCost){time, pair, spectrum, {side[1], side[2]}};
}

/* The next number that is a product of twos and threes. */
static int32_t next_side(int32_t side)
{
    int32_t next = INT32_MAX;
    for (int32_t threes = 1; threes <= 3 * side; threes *= 3) {
        int32_t product = threes;
        while (product <= side)
            product *= 2;
        next = min_i(next, product);
    }
    return next;
}

static void propose_sides(FftPlan *plan)
{
    const int32_t *kernel = plan->kernel_size;
    int32_t most[3];
    for (int axis = 0; axis < 3; axis++) {
        if (kernel[axis] > MOST_KERNEL)
            return;
        most[axis] = min_i(max_i(4 * kernel[axis], 256), MOST_SIDE);
    }
    for (int32_t y = 1; y <= most[1]; y = next_side(y))
        for (int32_t z = 1; z <= most[2]; z = next_side(z))
            for (int32_t outputs = STRIP; outputs <= most[0]; outputs += STRIP)
                fft_consider(plan, outputs + kernel[0] - 1, y, z, cost_of);
}

static void run(Compute *compute, FftBatch batch, int64_t pairs)
{
    if (!batch.spectrum) /* the kernel's spectrum is only as wide as the kernel */
        batch.tiling.side[0] = batch.input.size[0];
    LAUNCH(compute, column_fft_forward, pairs * batch.tiling.side[2], &batch);
    LAUNCH(compute, column_fft_inner, pairs * batch.tiling.side[1], &batch);
    if (batch.spectrum)
        LAUNCH(compute, column_fft_inverse, pairs * batch.tiling.step[2], &batch);
}

const Fft column_fft = {propose_sides, run};
