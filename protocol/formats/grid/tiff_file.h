/* libtiff on bytes in memory, with its messages kept instead of printed. */
#pragma once

#include "protocol/formats/format.h"

#include <xtiffio.h>

/* Marks files whose band descriptions are the names of fields. */
#define TIFF_SOFTWARE "geomd"

typedef struct {
    TIFF *tiff;
    const Buffer *source; /* when reading */
    Writer *out;          /* when writing */
    size_t position;
    bool failed;
    char message[200]; /* the first error's */
} TiffFile;

/* Both are closed with the arena. */
Status tiff_open(Arena *arena, const Buffer *source, TiffFile **file);
Status tiff_create(Arena *arena, Writer *out, bool big, TiffFile **file);

/* Reports what libtiff has complained of, or a failure if `succeeded` is false. */
Status tiff_check(const TiffFile *file, bool succeeded);

/* Sets `values` to the current image, [rows, columns, bands]. Blocks that the file leaves out hold `absent`. */
Status tiff_read_pixels(Arena *arena, TiffFile *file, double absent, Object *object);

/* Refuses the current image if any of its blocks lies past the end of the file. */
Status tiff_check_blocks(const TiffFile *file);

Status geotiff_read(Reading *reading, Object *object);
