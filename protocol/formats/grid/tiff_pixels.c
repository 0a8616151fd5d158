/* One TIFF image, from strips or tiles, with its bands interleaved or apart. */
#include "protocol/formats/grid/cells.h"
#include "protocol/formats/grid/tiff_file.h"

#include <inttypes.h>

typedef struct {
    uint32_t width, height, block_width, block_height;
    uint16_t bands, bits, format;
    int block_bands;  /* all of them, or one */
    size_t row_bytes; /* of a block */
    Dtype dtype;
    bool tiled;
} Image;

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
    tmsize_t size = (tmsize_t)(rows * image->row_bytes);
    tmsize_t got = image->tiled ? TIFFReadEncodedTile(file->tiff, block, scratch, size)
                                : TIFFReadEncodedStrip(file->tiff, block, scratch, size);
    return tiff_check(file, got == size);
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static Status read_blocks(TiffFile *file, const Image *image, double absent, uint8_t *scratch, uint8_t *values)
{
    size_t size = (size_t)dtype_size(image->dtype);
    uint32_t block = 0;
    for (size_t band = 0; band < image->bands; band += (size_t)image->block_bands)
        for (size_t top = 0; top < image->height; top += image->block_height)
            for (size_t left = 0; left < image->width; left += image->block_width, block++) {
                size_t rows = least(image->block_height, image->height - top);
                bool present = TIFFGetStrileByteCount(file->tiff, block) > 0;
                if (present)
                    TRY(read_block(file, image, block, image->tiled ? image->block_height : rows, scratch));
                for (size_t row = 0; row < rows; row++)
                    place_row(image, present ? scratch + row * image->row_bytes : NULL,
                              least(image->block_width, image->width - left), absent,
                              values + (((top + row) * image->width + left) * image->bands + band) * size);
            }
    return STATUS_OK;
}

Status tiff_read_pixels(Arena *arena, TiffFile *file, double absent, Object *object)
{
    Image image;
    uint8_t *values, *scratch;
    TRY(describe(file->tiff, &image));
    TRY(tiff_check_blocks(file));
    TRY(object_add(object, "values", ARRAY_OF(image.dtype, image.height, image.width, image.bands), &values));
    TRY(ARENA_ZEROED(arena, image.row_bytes * image.block_height, &scratch));
    TRY(read_blocks(file, &image, dtype_holds(image.dtype, absent) ? absent : 0, scratch, values));
    if (image.format == SAMPLEFORMAT_IEEEFP && image.bits == 16)
        return values_from_half(object);
    return image.dtype == DTYPE_I64 && image.format != SAMPLEFORMAT_INT ? values_from_unsigned(object) : STATUS_OK;
}
