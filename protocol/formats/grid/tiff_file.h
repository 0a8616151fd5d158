/* libtiff on our own input and output, with its messages kept instead of printed. */
#pragma once

#include "protocol/formats/format.h"

#include <xtiffio.h>

/* Marks files whose band descriptions are the names of fields. */
#define TIFF_SOFTWARE "geomd"

typedef struct {
    TIFF *tiff;
    const Buffer *source;   /* when reading */
    const Writing *writing; /* when writing */
    size_t position;
    bool failed;
    char message[200]; /* the first error's */
} TiffFile;

/* Both are closed with the arena. */
Status tiff_open(Arena *arena, const Buffer *source, TiffFile **file);
Status tiff_create(const Writing *writing, bool big, TiffFile **file);

/* Reports what libtiff has complained of, or a failure if `succeeded` is false. */
Status tiff_check(const TiffFile *file, bool succeeded);

/* A tag of the current image, or "". */
const char *tiff_text(TIFF *tiff, uint32_t tag);

/* tiff_pixels.c */

/* Sets `values` to [pages, rows, columns, bands], from the images whose directories are at the ascending offsets
 * `pages`. Blocks that the file leaves out hold `absent`. */
Status tiff_read_pixels(Arena *arena, const Buffer *source, const uint64_t *pages, int64_t page_count, double absent,
                        Object *object);

/* Refuses the current image if any of its blocks lies past the end of the file. */
Status tiff_check_blocks(const TiffFile *file);

/* tiff_lerc.c: a block of the current image, whose floats are [rows, columns, bands]. */
Status tiff_read_lerc(const TiffFile *file, uint32_t block, const Array *layout, void *values);

/* tiff_stack.c, with the first page current */

Status tiff_check_page_count(TIFF *tiff, int64_t pages);

/* Makes the pages of `image` [slices, rows, columns, channels], and gives `object` their grid and units. */
Status tiff_arrange_stack(TIFF *tiff, Object *image, Object *object);

/* tiff_tiles.c: ends an image whose other tags are set. */
Status tiff_write_tiles(Arena *arena, TiffFile *file, const Grid *grid, const Array *values);

Status geotiff_read(Reading *reading, Object *object);
