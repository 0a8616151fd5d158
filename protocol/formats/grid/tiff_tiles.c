/* Writes an image as tiles, each run through TIFF's predictor and deflated. libtiff would do that on one core. */
#include "protocol/formats/grid/tiff_file.h"
#include "protocol/formats/output.h"
#include "protocol/formats/parallel.h"

#include <isa-l/igzip_lib.h>
#include <sys/param.h>

enum { LONGEST_SIDE = 256, SIDE_STEP = 16, MOST_TILE_BYTES = 1 << 22, TILES_PER_ROUND = 8 };

typedef struct {
    struct isal_zstream stream;
    uint8_t tables[ISAL_DEF_LVL1_DEFAULT];
    uint8_t *row, *tile;
} Worker;

/* Tiles are compressed in rounds. Meanwhile one core writes those of the round before, in order. */
typedef struct {
    const uint8_t *values;
    size_t width, height, bands, sample_bytes, tile_width, tile_height, across;
    int predictor;
    Worker *workers;
    TiffFile *file;
    size_t count, round, first;
    uint8_t *packed; /* slots for two rounds */
    size_t *sizes, room;
} Tiles;

#define DIFFERENCES(type)                                 \
    for (size_t i = 0; i < bands; i++)                    \
        ((type *)to)[i] = ((const type *)from)[i];        \
    for (size_t i = bands; i < bytes / sizeof(type); i++) \
        ((type *)to)[i] = (type)(((const type *)from)[i] - ((const type *)from)[i - bands]);

/* Each sample less that of the pixel before. */
static void take_differences(const uint8_t *restrict from, size_t bytes, size_t size, size_t bands,
                             uint8_t *restrict to)
{
    if (size == 1) {
        DIFFERENCES(uint8_t)
    } else if (size == 2) {
        DIFFERENCES(uint16_t)
    } else {
        DIFFERENCES(uint32_t)
    }
}

/* The highest bytes of all samples, then the next, and so on. */
static inline void split_bytes(const uint8_t *restrict from, size_t count, size_t size, uint8_t *restrict to)
{
    for (size_t byte = 0; byte < size; byte++)
        for (size_t i = 0; i < count; i++)
            to[byte * count + i] = from[i * size + size - 1 - byte];
}

static Status deflate_tile(Worker *worker, size_t bytes, uint8_t *packed, size_t room, size_t *size)
{
    struct isal_zstream *stream = &worker->stream;
    isal_deflate_stateless_init(stream);
    stream->level = 1;
    stream->level_buf = worker->tables;
    stream->level_buf_size = sizeof worker->tables;
    stream->gzip_flag = IGZIP_ZLIB;
    stream->end_of_stream = true;
    stream->next_in = worker->tile;
    stream->avail_in = (uint32_t)bytes;
    stream->next_out = packed;
    stream->avail_out = (uint32_t)room;
    int outcome = isal_deflate_stateless(stream);
    *size = stream->total_out;
    return outcome == COMP_OK ? STATUS_OK : FAIL(STATUS_INTERNAL, "ISA-L cannot compress a tile: error %d", outcome);
}

static Status compress_tile(const Tiles *tiles, Worker *worker, size_t index)
{
    size_t slot = index % (2 * tiles->round), size = tiles->sample_bytes, pixel = tiles->bands * size;
    size_t left = index % tiles->across * tiles->tile_width, top = index / tiles->across * tiles->tile_height;
    size_t rows = MIN(tiles->tile_height, tiles->height - top), row_bytes = tiles->tile_width * pixel;
    size_t filled = MIN(tiles->tile_width, tiles->width - left) * pixel;
    for (size_t row = 0; row < rows; row++) {
        uint8_t *to = worker->tile + row * row_bytes;
        uint8_t *padded = tiles->predictor == PREDICTOR_HORIZONTAL ? worker->row : to;
        memcpy(padded, tiles->values + ((top + row) * tiles->width + left) * pixel, filled);
        memset(padded + filled, 0, row_bytes - filled);
        if (tiles->predictor == PREDICTOR_FLOATINGPOINT && size == sizeof(float))
            split_bytes(padded, row_bytes / size, sizeof(float), worker->row);
        else if (tiles->predictor == PREDICTOR_FLOATINGPOINT)
            split_bytes(padded, row_bytes / size, sizeof(double), worker->row);
        if (tiles->predictor != PREDICTOR_NONE)
            take_differences(worker->row, row_bytes, tiles->predictor == PREDICTOR_HORIZONTAL ? size : 1, tiles->bands,
                             to);
    }
    memset(worker->tile + rows * row_bytes, 0, (tiles->tile_height - rows) * row_bytes);
    return deflate_tile(worker, tiles->tile_height * row_bytes, tiles->packed + slot * tiles->room, tiles->room,
                        &tiles->sizes[slot]);
}

static Status run_task(void *context, int number, int64_t task)
{
    const Tiles *tiles = context;
    if (task > 0)
        return compress_tile(tiles, &tiles->workers[number], tiles->first + (size_t)task - 1);
    for (size_t index = tiles->first - MIN(tiles->first, tiles->round); index < MIN(tiles->first, tiles->count);
         index++) {
        size_t slot = index % (2 * tiles->round);
        TRY(tiff_check(tiles->file,
                       TIFFWriteRawTile(tiles->file->tiff, (uint32_t)index, tiles->packed + slot * tiles->room,
                                        (tmsize_t)tiles->sizes[slot]) > 0));
    }
    return STATUS_OK;
}

static size_t tile_side(size_t extent, size_t pixel_bytes)
{
    size_t side = LONGEST_SIDE;
    while (side > SIDE_STEP && side * side * pixel_bytes > MOST_TILE_BYTES)
        side /= 2;
    return MIN(side, (extent + SIDE_STEP - 1) / SIDE_STEP * SIDE_STEP);
}

Status tiff_write_tiles(Arena *arena, TiffFile *file, const Grid *grid, const Array *values)
{
    Tiles tiles = {array_data(values), (size_t)grid->size[0], (size_t)grid->size[1],
                   (size_t)(array_count(values) / grid->size[0] / grid->size[1]), (size_t)dtype_size(values->dtype)};
    size_t pixel = tiles.bands * tiles.sample_bytes;
    tiles.tile_width = tile_side(tiles.width, pixel);
    tiles.tile_height = tile_side(tiles.height, pixel);
    tiles.across = (tiles.width + tiles.tile_width - 1) / tiles.tile_width;
    tiles.predictor = dtype_is_float(values->dtype) ? PREDICTOR_FLOATINGPOINT
                      : values->dtype == DTYPE_I64  ? PREDICTOR_NONE /* which libtiff before 4.4 insists on */
                                                    : PREDICTOR_HORIZONTAL;
    TIFFSetField(file->tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)tiles.width);
    TIFFSetField(file->tiff, TIFFTAG_IMAGELENGTH, (uint32_t)tiles.height);
    TIFFSetField(file->tiff, TIFFTAG_TILEWIDTH, (uint32_t)tiles.tile_width);
    TIFFSetField(file->tiff, TIFFTAG_TILELENGTH, (uint32_t)tiles.tile_height);
    TIFFSetField(file->tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
    TIFFSetField(file->tiff, TIFFTAG_PREDICTOR, tiles.predictor);

    int64_t count = TIFFNumberOfTiles(file->tiff);
    int workers = parallel_workers(count / 4);
    size_t round = MIN((size_t)count, (size_t)workers * TILES_PER_ROUND);
    size_t tile_bytes = tiles.tile_width * tiles.tile_height * pixel;
    tiles.room = tile_bytes + tile_bytes / 1024 + 64; /* noise is stored as it is, in blocks with short headers */
    round = MIN(round, array_bytes(values) / 16 / tiles.room + (size_t)workers);
    TRY(ARENA_NEW(arena, MIN(2 * round, (size_t)count) * tiles.room, &tiles.packed));
    TRY(ARENA_NEW(arena, 2 * round, &tiles.sizes));
    TRY(ARENA_ZEROED(arena, (size_t)workers, &tiles.workers));
    for (int i = 0; i < workers; i++) {
        TRY(ARENA_NEW(arena, tiles.tile_width * pixel, &tiles.workers[i].row));
        TRY(ARENA_NEW(arena, tile_bytes, &tiles.workers[i].tile));
    }
    tiles.file = file;
    tiles.count = (size_t)count;
    tiles.round = round;
    for (; tiles.first < tiles.count + round; tiles.first += round) {
        size_t now = MIN(round, tiles.count - MIN(tiles.first, tiles.count));
        size_t rows = MIN((tiles.first + now + tiles.across - 1) / tiles.across * tiles.tile_height, tiles.height);
        TRY(output_await(file->writing, (int64_t)(rows * tiles.width), (int64_t)(tiles.height * tiles.width)));
        TRY(parallel_blocks((int64_t)now + 1, workers, run_task, &tiles));
    }
    return tiff_check(file, TIFFFlush(file->tiff));
}
