/* TIFF images, from strips or tiles, with their bands interleaved or apart. Each core decodes blocks with a libtiff
 * handle of its own. */
#include "protocol/formats/grid/cells.h"
#include "protocol/formats/grid/tiff_file.h"
#include "protocol/formats/parallel.h"

#include <inttypes.h>
#include <sys/param.h>

typedef struct {
    uint32_t width, height, block_width, block_height;
    uint16_t bands, bits, format;
    int block_bands;  /* all of them, or one */
    size_t row_bytes; /* of a block */
    Dtype dtype;
    bool tiled;
} Image;

enum { BYTES_PER_WORKER = 1 << 18 };

typedef struct {
    TiffFile *file;
    int64_t page;     /* that it has been prepared for */
    uint8_t *scratch; /* a block, and one more row */
    bool has_float_predictor;
} Worker;

typedef struct {
    Image image;
    const uint64_t *pages;
    size_t across, down, blocks_per_page;
    double absent;
    uint8_t *values;
    Worker *workers;
} Pixels;

static Dtype stored_dtype(uint16_t format, uint16_t bits)
{
    if (format == SAMPLEFORMAT_IEEEFP)
        return bits == 16 ? DTYPE_U16 : bits == 32 ? DTYPE_F32 : bits == 64 ? DTYPE_F64 : DTYPE_NONE;
    if (format > SAMPLEFORMAT_VOID || bits == 24)
        return DTYPE_NONE;
    if (bits == 64)
        return DTYPE_I64;
    if (format == SAMPLEFORMAT_INT)
        return bits == 8 ? DTYPE_I8 : bits == 16 ? DTYPE_I16 : bits == 32 ? DTYPE_I32 : DTYPE_NONE;
    return bits <= 8 ? DTYPE_U8 : bits <= 16 ? DTYPE_U16 : bits <= 32 ? DTYPE_U32 : DTYPE_NONE;
}

static Status prepare_decoder(TIFF *tiff)
{
    uint16_t compression, photometric = PHOTOMETRIC_MINISBLACK;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_COMPRESSION, &compression);
    TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &photometric);
    if (!TIFFIsCODECConfigured(compression))
        return INVALID("TIFF compression %d is not supported; save it with DEFLATE or LZW", compression);
    if (photometric == PHOTOMETRIC_YCBCR && compression != COMPRESSION_JPEG)
        return INVALID("YCbCr is supported only with JPEG compression; save it as RGB");
    if (photometric == PHOTOMETRIC_YCBCR)
        TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    return STATUS_OK;
}

static Status describe(TIFF *tiff, Image *image)
{
    *image = (Image){.tiled = TIFFIsTiled(tiff)};
    uint16_t planar;
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &image->width);
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &image->height);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLESPERPIXEL, &image->bands);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_BITSPERSAMPLE, &image->bits);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLEFORMAT, &image->format);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_PLANARCONFIG, &planar);
    image->block_width = image->width;
    TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &image->block_width);
    TIFFGetFieldDefaulted(tiff, image->tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, &image->block_height);
    if (!image->tiled && image->block_height > image->height)
        image->block_height = image->height;
    image->block_bands = planar == PLANARCONFIG_SEPARATE ? 1 : image->bands;
    image->dtype = stored_dtype(image->format, image->bits);
    if (image->dtype == DTYPE_NONE)
        return INVALID("%s samples of %d bits are not supported; save it as Float32",
                       image->format > SAMPLEFORMAT_VOID ? "complex" : "these", image->bits);
    TRY(cells_check_size(&ARRAY_OF(image->dtype, image->height, image->width, image->bands)));
    TRY(cells_check_size(&ARRAY_OF(image->dtype, image->block_height, image->block_width, image->block_bands)));
    image->row_bytes = ((size_t)image->block_width * (size_t)image->block_bands * image->bits + 7) / 8;
    return prepare_decoder(tiff);
}

Status tiff_check_blocks(const TiffFile *file)
{
    TIFF *tiff = file->tiff;
    uint32_t count = TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    for (uint32_t block = 0; block < count; block++) {
        int no_offset, no_size;
        uint64_t offset = TIFFGetStrileOffsetWithErr(tiff, block, &no_offset);
        uint64_t size = TIFFGetStrileByteCountWithErr(tiff, block, &no_size);
        TRY(tiff_check(file, !no_offset && !no_size));
        if (offset > file->source->size || size > file->source->size - offset)
            return INVALID("byte %zu: the file is cut off: block %" PRIu32 " of %" PRIu32 " ends at byte %" PRIu64,
                           file->source->size, block + 1, count, offset + size);
    }
    return STATUS_OK;
}

static uint32_t packed_sample(const uint8_t *row, size_t index, int bits)
{
    uint32_t value = 0;
    for (size_t bit = index * (size_t)bits, end = bit + (size_t)bits; bit < end; bit++)
        value = value << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
    return value;
}

/* `from` is NULL for a block that the file leaves out. */
static void place_row(const Image *image, const uint8_t *from, size_t columns, double absent, uint8_t *to)
{
    size_t size = (size_t)dtype_size(image->dtype), count = columns * (size_t)image->block_bands;
    size_t stride = (size_t)(image->bands / image->block_bands);
    bool packed = image->bits != 8 * size;
    if (from && !packed && stride == 1) {
        memcpy(to, from, count * size);
        return;
    }
    for (size_t i = 0; i < count; i++)
        if (from && !packed)
            memcpy(to + i * stride * size, from + i * size, size);
        else
            dtype_store(image->dtype, to, (int64_t)(i * stride), from ? packed_sample(from, i, image->bits) : absent);
}

static Status read_block(TiffFile *file, const Image *image, uint32_t block, size_t rows, uint8_t *scratch)
{
    uint16_t compression;
    TIFFGetFieldDefaulted(file->tiff, TIFFTAG_COMPRESSION, &compression);
    if (compression == COMPRESSION_LERC && dtype_is_float(image->dtype) && image->block_bands > 1)
        return tiff_read_lerc(file, block, &ARRAY_OF(image->dtype, (int64_t)rows, image->block_width, image->bands),
                              scratch);
    tmsize_t size = (tmsize_t)(rows * image->row_bytes);
    tmsize_t got = image->tiled ? TIFFReadEncodedTile(file->tiff, block, scratch, size)
                                : TIFFReadEncodedStrip(file->tiff, block, scratch, size);
    return tiff_check(file, got == size);
}

static Status turn_to(TiffFile *file, uint64_t page, Image *image)
{
    while (TIFFCurrentDirOffset(file->tiff) != page)
        TRY(tiff_check(file, TIFFReadDirectory(file->tiff)));
    return describe(file->tiff, image);
}

static bool are_alike(const Image *a, const Image *b)
{
    return a->width == b->width && a->height == b->height && a->block_width == b->block_width &&
           a->block_height == b->block_height && a->bands == b->bands && a->bits == b->bits && a->format == b->format &&
           a->block_bands == b->block_bands && a->tiled == b->tiled;
}

/* libtiff undoes the predictor for floats five times as slowly as this file does, so it is told that there is none. */
static bool take_over_float_predictor(TIFF *tiff, const Image *image)
{
    uint16_t compression, predictor = PREDICTOR_NONE;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_COMPRESSION, &compression);
    bool has_tag = compression == COMPRESSION_ADOBE_DEFLATE || compression == COMPRESSION_DEFLATE ||
                   compression == COMPRESSION_LZW || compression == COMPRESSION_ZSTD;
    return has_tag && image->dtype == DTYPE_F32 && image->block_bands == 1 && !TIFFIsByteSwapped(tiff) &&
           TIFFGetField(tiff, TIFFTAG_PREDICTOR, &predictor) && predictor == PREDICTOR_FLOATINGPOINT &&
           TIFFSetField(tiff, TIFFTAG_PREDICTOR, PREDICTOR_NONE);
}

/* A row holds the highest bytes of all its samples, then the next, and so on; each as the difference to the one before.
 */
static void undo_float_predictor(uint8_t *restrict row, size_t count, uint8_t *restrict sums)
{
    uint8_t sum = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < count * sizeof(float); i++)
        sums[i] = sum += row[i];
    for (size_t i = 0; i < count; i++)
        ((uint32_t *)row)[i] = (uint32_t)sums[i] << 24 | (uint32_t)sums[count + i] << 16 |
                               (uint32_t)sums[2 * count + i] << 8 | sums[3 * count + i];
}

static Status read_task(void *context, int number, int64_t task)
{
    const Pixels *pixels = context;
    const Image *image = &pixels->image;
    Worker *worker = &pixels->workers[number];
    size_t page = (size_t)task / pixels->blocks_per_page, block = (size_t)task % pixels->blocks_per_page;
    if (worker->page != (int64_t)page) {
        Image found;
        TRY(turn_to(worker->file, pixels->pages[page], &found));
        if (!are_alike(image, &found))
            return INVALID("page %zu differs from the first in its size, type or layout, so they are no volume; save "
                           "the page that you want by itself",
                           page + 1);
        worker->page = (int64_t)page;
        worker->has_float_predictor = take_over_float_predictor(worker->file->tiff, image);
    }
    size_t left = block % pixels->across * image->block_width, band = block / pixels->across / pixels->down;
    size_t top = block / pixels->across % pixels->down * image->block_height;
    size_t rows = MIN(image->block_height, image->height - top), size = (size_t)dtype_size(image->dtype);
    bool present = TIFFGetStrileByteCount(worker->file->tiff, (uint32_t)block) > 0;
    if (present)
        TRY(read_block(worker->file, image, (uint32_t)block, image->tiled ? image->block_height : rows,
                       worker->scratch));
    for (size_t row = 0; present && worker->has_float_predictor && row < rows; row++)
        undo_float_predictor(worker->scratch + row * image->row_bytes, image->block_width,
                             worker->scratch + image->block_height * image->row_bytes);
    for (size_t row = 0; row < rows; row++)
        place_row(image, present ? worker->scratch + row * image->row_bytes : NULL,
                  MIN(image->block_width, image->width - left), pixels->absent,
                  pixels->values +
                      (((page * image->height + top + row) * image->width + left) * image->bands + band) * size);
    return STATUS_OK;
}

Status tiff_read_pixels(Arena *arena, const Buffer *source, const uint64_t *pages, int64_t page_count, double absent,
                        Object *object)
{
    TiffFile *file;
    Image image;
    TRY(tiff_open(arena, source, &file));
    TRY(turn_to(file, pages[0], &image));
    Array layout = ARRAY_OF(image.dtype, page_count, image.height, image.width, image.bands);
    TRY(cells_check_size(&layout));
    TRY(tiff_check_blocks(file));
    Pixels pixels = {image, pages, ((size_t)image.width + image.block_width - 1) / image.block_width,
                     ((size_t)image.height + image.block_height - 1) / image.block_height,
                     .absent = dtype_holds(image.dtype, absent) ? absent : 0};
    pixels.blocks_per_page = pixels.across * pixels.down * (size_t)(image.bands / image.block_bands);
    TRY(object_add(object, "values", layout, &pixels.values));
    size_t tasks = pixels.blocks_per_page * (size_t)page_count;
    int workers = parallel_workers((int64_t)MIN(tasks, array_bytes(&layout) / BYTES_PER_WORKER));
    TRY(ARENA_NEW(arena, (size_t)workers, &pixels.workers));
    for (int i = 0; i < workers; i++) {
        pixels.workers[i] = (Worker){file, -1};
        if (i > 0)
            TRY(tiff_open(arena, source, &pixels.workers[i].file));
        TRY(ARENA_ZEROED(arena, image.row_bytes * ((size_t)image.block_height + 1), &pixels.workers[i].scratch));
    }
    TRY(parallel_blocks((int64_t)tasks, workers, read_task, &pixels));
    if (image.format == SAMPLEFORMAT_IEEEFP && image.bits == 16)
        return values_from_half(object);
    return image.dtype == DTYPE_I64 && image.format != SAMPLEFORMAT_INT ? values_from_unsigned(object) : STATUS_OK;
}
