/* LERC blocks of several interleaved float bands. Their NaNs are stored as masks, which libtiff knows only from 4.7 on.
 */
#include "protocol/formats/grid/tiff_file.h"

#include <Lerc_c_api.h>
#include <math.h>
#include <zlib.h>
#include <zstd.h>

enum { LERC_FLOAT = 6, LERC_DOUBLE = 7, HEADER_BYTES = 256 };
enum { INFO_TYPE = 1, INFO_DEPTH, INFO_COLUMNS, INFO_ROWS, INFO_PLANES, INFO_MASKS = 8, INFO_COUNT };

/* The blob may be compressed once more. A size of 0 means that it is damaged. */
static Status unwrap(Arena *arena, const TiffFile *file, uint32_t block, size_t most, const uint8_t **blob,
                     size_t *size)
{
    int wrapping = LERC_ADD_COMPRESSION_NONE;
    TIFFGetField(file->tiff, TIFFTAG_LERC_ADD_COMPRESSION, &wrapping);
    *blob = file->source->data + TIFFGetStrileOffset(file->tiff, block);
    *size = TIFFGetStrileByteCount(file->tiff, block);
    if (wrapping == LERC_ADD_COMPRESSION_NONE)
        return STATUS_OK;
    uint8_t *plain;
    TRY(ARENA_NEW(arena, most, &plain));
    uLongf length = most;
    if (wrapping == LERC_ADD_COMPRESSION_DEFLATE)
        length = uncompress(plain, &length, *blob, *size) == Z_OK ? length : 0;
    else
        length = ZSTD_decompress(plain, most, *blob, *size);
    *blob = plain;
    *size = length <= most ? length : 0;
    return STATUS_OK;
}

static Status decode(Arena *arena, const TiffFile *file, uint32_t block, const Array *layout, void *values)
{
    const uint8_t *blob;
    size_t size, bands = (size_t)layout->shape[2], pixels = (size_t)array_count(layout) / bands;
    TRY(unwrap(arena, file, block, 2 * array_bytes(layout) + HEADER_BYTES * bands, &blob, &size));
    unsigned info[INFO_COUNT], type = layout->dtype == DTYPE_F32 ? LERC_FLOAT : LERC_DOUBLE;
    if (size == 0 || size > UINT32_MAX || lerc_getBlobInfo(blob, (unsigned)size, info, NULL, INFO_COUNT, 0) != 0 ||
        info[INFO_TYPE] != type || info[INFO_ROWS] != layout->shape[0] || info[INFO_COLUMNS] != layout->shape[1] ||
        (size_t)info[INFO_DEPTH] * info[INFO_PLANES] != bands || (info[INFO_DEPTH] > 1 && info[INFO_PLANES] > 1))
        return INVALID("block %u is no LERC of this image's size and type", block + 1);

    /* Bands whose NaNs differ are planes, each with its mask. Otherwise they are interleaved, and share one. */
    uint8_t *decoded, *valid;
    TRY(ARENA_NEW(arena, array_bytes(layout), &decoded));
    TRY(ARENA_NEW(arena, pixels * bands, &valid));
    int masks = (int)info[INFO_MASKS];
    if (lerc_decode(blob, (unsigned)size, masks, masks ? valid : NULL, (int)info[INFO_DEPTH], (int)info[INFO_COLUMNS],
                    (int)info[INFO_ROWS], (int)info[INFO_PLANES], type, decoded) != 0)
        return INVALID("block %u is damaged: LERC cannot decode it", block + 1);
    for (size_t pixel = 0; pixel < pixels; pixel++)
        for (size_t band = 0; band < bands; band++) {
            size_t interleaved = pixel * bands + band, planar = band * pixels + pixel;
            dtype_store(
                layout->dtype, values, (int64_t)interleaved,
                masks && !valid[masks > 1 ? planar : pixel]
                    ? NAN
                    : dtype_load(layout->dtype, decoded, (int64_t)(info[INFO_PLANES] > 1 ? planar : interleaved)));
        }
    return STATUS_OK;
}

Status tiff_read_lerc(const TiffFile *file, uint32_t block, const Array *layout, void *values)
{
    Arena arena = {0};
    Status status = decode(&arena, file, block, layout, values);
    arena_release(&arena);
    return status;
}
