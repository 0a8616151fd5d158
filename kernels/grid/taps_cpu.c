/* The cells under a tile are copied into a box, border and all, so that each tap is one offset for the whole tile.
 * The sums of a band of rows by a strip of columns stay in vector registers while all the taps of a box are added. */
#include "kernels/grid/rows_cpu.h"
#include "kernels/grid/taps.h"

enum { BAND = TAPS_CPU_BAND, STRIP = 16, VECTORS = STRIP / (int)VECTOR, BOX_FLOATS = 1 << 16, MOST_TERMS = 1024 };

enum { MOST_ROWS = MOST_TERMS + TAPS_CPU_ROWS + BAND };

/* Consecutive taps that share a box. */
typedef struct {
    const Tap *taps;
    int count;
    Block box; /* from the tile's first cell */
} Batch;

static Block box_with(Block box, const Tap *tap, const int32_t size[3])
{
    for (int axis = 0; axis < 3; axis++) {
        int32_t end = max_i(box.first[axis] + box.size[axis], tap->offset[axis] + size[axis]);
        box.first[axis] = min_i(box.first[axis], tap->offset[axis]);
        box.size[axis] = end - box.first[axis];
    }
    return box;
}

/* Takes as many taps as fit in a box, unless they lie so far apart that copying the cells between them costs more. */
static Batch take_batch(const Tap *taps, int64_t left, const int32_t size[3])
{
    Batch batch = {taps, 1, {{taps->offset[0], taps->offset[1], taps->offset[2]}, {size[0], size[1], size[2]}}};
    const int64_t tile_cells = block_cells(batch.box);
    for (; batch.count < min_i64(left, MOST_TERMS); batch.count++) {
        Block box = box_with(batch.box, &taps[batch.count], size);
        if (block_cells(box) > min_i64(BOX_FLOATS, (batch.count + 1) * tile_cells))
            break;
        batch.box = box;
    }
    return batch;
}

/* Only the first `width` cells of each row reach an output. The rest pad the row to whole vectors. */
static void read_box(const Volume *input, Block box, int width, float *to)
{
    for (int z = 0; z < box.size[2]; z++)
        for (int y = 0; y < box.size[1]; y++, to += box.size[0]) {
            read_row(input, box.first[0], box.first[1] + y, box.first[2] + z, width, to);
            memset(to + width, 0, (size_t)(box.size[0] - width) * sizeof *to);
        }
}

/* Adds a batch's taps to one strip of one band. */
static void add_strip(const Batch *batch, const int *offsets, const float *corner, int width, float *sums)
{
    const ptrdiff_t pitch = batch->box.size[0];
    float strip[BAND * STRIP];
#pragma GCC unroll 64
    for (int i = 0; i < BAND * STRIP; i++)
        strip[i] = sums[i / STRIP * width + i % STRIP];
    for (int term = 0; term < batch->count; term++) {
        const float *from = corner + offsets[term], weight = batch->taps[term].weight;
        UNROLL
        for (int i = 0; i < BAND * STRIP; i += VECTOR) {
            VECTORIZE
            for (int j = 0; j < VECTOR; j++)
                strip[i + j] = fmaf(weight, from[i / STRIP * pitch + i % STRIP + j], strip[i + j]);
        }
    }
#pragma GCC unroll 64
    for (int i = 0; i < BAND * STRIP; i++)
        sums[i / STRIP * width + i % STRIP] = strip[i];
}

static void add_batch(const Batch *batch, const Block *padded, const float *box, float *sums)
{
    const int32_t *first = batch->box.first;
    int offsets[MOST_TERMS];
    for (int term = 0; term < batch->count; term++) {
        const int32_t *offset = batch->taps[term].offset;
        offsets[term] = (int)block_index(&batch->box, offset[0] - first[0], offset[1] - first[1], offset[2] - first[2]);
    }
    for (int y = 0; y < padded->size[1]; y += BAND)
        for (int x = 0; x < padded->size[0]; x += STRIP)
            for (int z = 0; z < padded->size[2]; z++)
                add_strip(batch, offsets, box + block_index(&batch->box, x, y, z), padded->size[0],
                          sums + block_index(padded, x, y, z));
}

static void convolve_tile(const TapsArgs *args, Block tile)
{
    const Block *block = &args->tiling.block;
    Block padded = tile;
    padded.size[0] = (int32_t)divide_up(tile.size[0], STRIP) * STRIP;
    padded.size[1] = (int32_t)divide_up(tile.size[1], BAND) * BAND;
    _Alignas(64) float box[BOX_FLOATS], sums[TAPS_CPU_WIDTH * TAPS_CPU_ROWS];
    memset(sums, 0, (size_t)block_cells(padded) * sizeof *sums);
    for (int64_t done = 0; done < args->tap_count;) {
        const Batch batch = take_batch(args->taps + done, args->tap_count - done, padded.size);
        Block cells = batch.box;
        for (int axis = 0; axis < 3; axis++)
            cells.first[axis] += block->first[axis] + tile.first[axis];
        read_box(&args->input, cells, cells.size[0] - (padded.size[0] - tile.size[0]), box);
        add_batch(&batch, &padded, box, sums);
        done += batch.count;
    }
    for (int z = 0; z < tile.size[2]; z++)
        for (int y = 0; y < tile.size[1]; y++)
            memcpy(args->output + block_index(block, tile.first[0], tile.first[1] + y, tile.first[2] + z),
                   sums + block_index(&padded, 0, y, z), (size_t)tile.size[0] * sizeof *sums);
}

/* A line of taps along y or z needs no box: the outputs of a band lie along the line, and share each row that is read.
 * Row `step` meets tap `step - i` in output i, for i from `least` to `most`. */
SPECIALIZED void add_row(const Tap *taps, const float *row, int step, int least, int most,
                         FloatVector sums[BAND][VECTORS])
{
    UNROLL
    for (int i = 0; i < VECTORS; i++) {
        const FloatVector cells = ((const UnalignedVector *)row)[i];
        UNROLL
        for (int output = least; output <= most; output++)
            sums[output][i] = vector_fma(vector_of(taps[step - output].weight), cells, sums[output][i]);
    }
}

SPECIALIZED void convolve_strip(const Tap *taps, int count, const float *const *rows, int x, float *const outputs[BAND])
{
    FloatVector sums[BAND][VECTORS] = {0};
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
        ((UnalignedVector *)(outputs[i / VECTORS] + x))[i % VECTORS] = sums[i / VECTORS][i % VECTORS];
}

/* A sheet is one slice of a tile, which spans x and the axis of the line. */
static void convolve_sheet(const TapsArgs *args, int axis, Block sheet, const float *border_row)
{
    const Block *block = &args->tiling.block;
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
        for (int x = 0; x < width; x += STRIP)
            convolve_strip(args->taps, count, rows + band, min_i(x, width - STRIP), outputs);
    }
}

static void convolve_tile_along_line(const TapsArgs *args, Block tile)
{
    const int axis = args->reach[2] ? 2 : 1, across = 3 - axis;
    float border_row[TAPS_CPU_WIDTH];
    for (int x = 0; x < TAPS_CPU_WIDTH; x++)
        border_row[x] = args->input.border_value;
    for (Block sheet = tile; sheet.first[across] < tile.first[across] + tile.size[across]; sheet.first[across]++)
        convolve_sheet(args, axis, sheet, border_row);
}

/* A line along y or z without zeros, and a block of the input's whole rows. */
static bool is_line_across_rows(const TapsArgs *args)
{
    const int32_t *reach = args->reach, first = args->tiling.block.first[0], width = args->tiling.block.size[0];
    return !reach[0] && !(reach[1] && reach[2]) && args->tap_count == 2 * (reach[1] + reach[2]) + 1 &&
           args->tap_count >= BAND && args->tap_count <= MOST_TERMS && first == 0 && width == args->input.size[0];
}

CPU_KERNEL(apply_taps, args, begin, end, 1)
{
    for (int64_t group = begin; group < end; group++) {
        const Block tile = tile_at(&args->tiling, args->first_tile + group);
        (is_line_across_rows(args) && tile.size[0] >= STRIP ? convolve_tile_along_line : convolve_tile)(args, tile);
    }
}
