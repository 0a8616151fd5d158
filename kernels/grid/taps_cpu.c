/* The cells under a tile are copied into a box, border and all, so that each tap is one offset for the whole tile.
 * The sums of a band of rows by a strip of columns stay in vector registers while all the taps of a box are added. */
#include "kernels/grid/rows_cpu.h"
#include "kernels/grid/taps.h"

enum { BAND = TAPS_CPU_BAND, VECTOR = 8, STRIP = 2 * VECTOR, BOX_FLOATS = 1 << 16, MOST_TERMS = 1024 };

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

CPU_KERNEL(apply_taps, args, begin, end, 1)
{
    for (int64_t tile = begin; tile < end; tile++)
        convolve_tile(args, tile_at(&args->tiling, args->first_tile + tile));
}
