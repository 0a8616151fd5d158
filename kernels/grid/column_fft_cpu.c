#include "kernels/grid/column_fft.h"
#include "kernels/grid/column_transform.h"
#include "kernels/grid/rows_cpu.h"

enum { MOST_WIDTH = COLUMN_FFT_MOST_SIDE + COLUMN_FFT_MOST_KERNEL, STRIP_WAVES = COLUMN_FFT_STRIP / (int)LANES };

/* A row of a pair, with its two tiles apart. */
typedef union {
    float cells[2][MOST_WIDTH];
    Lanes vectors[2][MOST_WIDTH / (int)LANES];
} SplitRow;

/* Where a tile's outputs start in the block. False for the partner of an odd last tile. */
static bool find_corner(const ColumnFftArgs *args, int64_t pair, int part, int32_t corner[3])
{
    const ColumnTiling *tiling = &args->tiling;
    const Block tiles = {.size = {tiling->tiles[0], tiling->tiles[1], tiling->tiles[2]}};
    const int64_t tile = 2 * (args->first_pair + pair) + part;
    block_cell(&tiles, tile, corner);
    for (int axis = 0; axis < 3; axis++)
        corner[axis] *= tiling->step[axis];
    return tile < block_cells(tiles);
}

static void split_row(const Wave *waves, int64_t count, SplitRow *row)
{
    for (int64_t i = 0; i < count; i++) {
        row->vectors[0][i] = waves[i].re;
        row->vectors[1][i] = waves[i].im;
    }
}

static void take_content(const ColumnFftArgs *args, float *cells, int count)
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
        Wave *plane = args->pairs + pair * pitches.pair + z * pitches.plane;
        SplitRow row = {0};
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
        transform_columns(&(Columns){plane, side[1], pitches.row, pitches.width, args->roots[0], 1}, false);
    }
}

/* Leaves the outputs at the start of the row. */
static void convolve_row(Wave *waves, int64_t width, int64_t outputs, const Wave *weights, int count)
{
    SplitRow row;
    split_row(waves, width, &row);
    for (int64_t first = 0; first < outputs; first += STRIP_WAVES) {
        Wave sums[STRIP_WAVES] = {0};
        for (unsigned tap = 0; tap < (unsigned)count; tap++) {
            const Wave *held = &weights[tap / LANES];
            const Wave weight = wave_of_one((Complex){held->re[tap % LANES], held->im[tap % LANES]});
            UNROLL
            for (int i = 0; i < STRIP_WAVES; i++) {
                const int64_t x = (first + i) * LANES + count - 1 - tap;
                const Lanes re = *(const LooseLanes *)&row.cells[0][x], im = *(const LooseLanes *)&row.cells[1][x];
                sums[i].re = lanes_fma(-weight.im, im, lanes_fma(weight.re, re, sums[i].re));
                sums[i].im = lanes_fma(weight.im, re, lanes_fma(weight.re, im, sums[i].im));
            }
        }
        UNROLL
        for (int i = 0; i < STRIP_WAVES; i++)
            copy_wave(&waves[first + i], &sums[i]);
    }
}

CPU_KERNEL(column_fft_inner, args, begin, end, 1)
{
    const ColumnTiling *tiling = &args->tiling;
    const int32_t *side = tiling->side, taps = column_kernel_size(tiling, 0);
    const ColumnPitches pitches = column_pitches(tiling, side[0]), of_kernel = column_pitches(tiling, taps);
    for (int64_t item = begin; item < end; item++) {
        const int64_t y = item % side[1];
        Wave *first = args->pairs + item / side[1] * pitches.pair + y * pitches.row;
        Columns columns = {first, side[2], pitches.plane, pitches.width, args->roots[1], 1};
        transform_columns(&columns, false);
        if (!args->spectrum)
            continue;
        columns.width = tiling->step[0] / LANES;
        for (int32_t z = 0; z < side[2]; z++)
            convolve_row(first + z * pitches.plane, pitches.width, columns.width,
                         args->spectrum + y * of_kernel.row + z * of_kernel.plane, taps);
        transform_columns(&columns, true);
    }
}

static void write_row(const ColumnFftArgs *args, const float *restrict sums, int32_t x, int32_t y, int32_t z)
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
    for (int64_t item = begin; item < end; item++) {
        const int64_t pair = item / step[2], width = step[0] / LANES;
        const int32_t z = (int32_t)(item % step[2]);
        int32_t corners[2][3];
        find_corner(args, pair, 0, corners[0]);
        const int parts = 1 + find_corner(args, pair, 1, corners[1]);
        Wave *plane = args->pairs + pair * pitches.pair + (z + side[2] - step[2]) * pitches.plane;
        transform_columns(&(Columns){plane, side[1], pitches.row, width, args->roots[0], 1}, true);
        SplitRow row = {0};
        for (int32_t y = 0; y < step[1]; y++) {
            split_row(plane + (y + side[1] - step[1]) * pitches.row, width, &row);
            for (int part = 0; part < parts; part++)
                write_row(args, row.cells[part], corners[part][0], corners[part][1] + y, corners[part][2] + z);
        }
    }
}
