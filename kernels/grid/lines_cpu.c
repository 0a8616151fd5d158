/* A line of taps across the rows. A band of outputs along the line shares each row that it loads, so nothing is copied.
 */
#include "kernels/grid/lanes.h"
#include "kernels/grid/taps.h"

enum { BAND = TAPS_CPU_BAND, VECTORS = LINE_STRIP / (int)LANES, MOST_ROWS = LINE_MOST_TAPS + TAPS_CPU_ROWS + BAND };

/* Row `step` is that tap of the band's first output, the tap before of its second, and so on from `least` to `most`. */
SPECIALIZED void add_row(const Tap *taps, const float *row, int step, int least, int most, Lanes sums[BAND][VECTORS])
{
    UNROLL
    for (int i = 0; i < VECTORS; i++) {
        const Lanes cells = ((const LooseLanes *)row)[i];
        UNROLL
        for (int output = least; output <= most; output++)
            sums[output][i] = lanes_fma(lanes_of(taps[step - output].weight), cells, sums[output][i]);
    }
}

SPECIALIZED void convolve_strip(const Tap *taps, int count, const float *const *rows, int x, float *const outputs[BAND])
{
    Lanes sums[BAND][VECTORS] = {0};
    UNROLL
    for (int step = 0; step < BAND - 1; step++)
        add_row(taps, rows[step] + x, step, 0, step, sums);
    for (int step = BAND - 1; step < count; step++)
        add_row(taps, rows[step] + x, step, 0, BAND - 1, sums);
    UNROLL
    for (int past = 0; past < BAND - 1; past++)
        add_row(taps, rows[count + past] + x, count + past, past + 1, BAND - 1, sums);
    UNROLL
    for (int i = 0; i < BAND * VECTORS; i++)
        ((LooseLanes *)(outputs[i / VECTORS] + x))[i % VECTORS] = sums[i / VECTORS][i % VECTORS];
}

/* `sheet` is the part of a tile that has one cell along the third axis. */
static void convolve_sheet(const TapsArgs *args, int axis, Block sheet, const float *border_row)
{
    const Block *block = &args->march.block;
    const int count = (int)args->tap_count, length = sheet.size[axis], width = sheet.size[0];
    const float *rows[MOST_ROWS];
    int32_t cell[3];
    for (int i = 0; i < 3; i++)
        cell[i] = block->first[i] + sheet.first[i] + args->taps[0].offset[i];
    for (int row = 0; row < length + count + BAND; row++, cell[axis]++) {
        const int64_t start = volume_index(&args->input, cell[0], cell[1], cell[2]);
        rows[row] = start < 0 ? border_row : (const float *)args->input.data + start;
    }
    float unwanted[TAPS_CPU_WIDTH];
    float *first = args->output + block_index(block, sheet.first[0], sheet.first[1], sheet.first[2]);
    for (int band = 0; band < length; band += BAND) {
        float *outputs[BAND];
        for (int i = 0; i < BAND; i++)
            outputs[i] =
                band + i < length ? first + (band + i) * block_index(block, 0, axis == 1, axis == 2) : unwanted;
        for (int x = 0; x < width; x += LINE_STRIP)
            convolve_strip(args->taps, count, rows + band, min_i(x, width - LINE_STRIP), outputs);
    }
}

/* A row's last tile, if it is narrower than a strip, takes a strip from the one before. */
static Block in_whole_strips(Block tile, int32_t width)
{
    const int32_t end = tile.first[0] + tile.size[0];
    if (tile.size[0] < LINE_STRIP) {
        tile.first[0] -= LINE_STRIP;
        tile.size[0] += LINE_STRIP;
    } else if (end < width && width - end < LINE_STRIP) {
        tile.size[0] -= LINE_STRIP;
    }
    return tile;
}

CPU_KERNEL(apply_line, args, begin, end, 1)
{
    const int axis = args->reach[2] ? 2 : 1, across = 3 - axis, width = args->march.block.size[0];
    float border_row[TAPS_CPU_WIDTH];
    for (int x = 0; x < TAPS_CPU_WIDTH; x++)
        border_row[x] = args->input.border_value;
    for (int64_t group = begin; group < end; group++) {
        const Block tile = in_whole_strips(march_tile(&args->march, args->first_tile + group), width);
        for (Block sheet = tile; sheet.first[across] < tile.first[across] + tile.size[across]; sheet.first[across]++)
            convolve_sheet(args, axis, sheet, border_row);
    }
}
