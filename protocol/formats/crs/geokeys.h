/* GeoTIFF's keys, which LAS uses too, to an object's `crs` and back. */
#pragma once

#include "protocol/formats/format.h"

/* The content of the TIFF tags, or LAS records, 34735, 34736 and 34737. Numbers are aligned and in the host's order. */
typedef struct {
    const uint16_t *directory;
    const double *doubles;
    const char *ascii; /* need not end in a NUL when read; does when written, and that is not counted */
    size_t directory_count, double_count, ascii_length;
    const char *height_units; /* what the file says elsewhere, as a `units`, or NULL */
} GeoKeys;

/* Sets `crs`, to EPSG codes where the keys name them and otherwise to WKT, and remembers the keys in `meta`. A vertical
 * system or unit makes it compound. Keys that cannot be understood give a warning, and `units` at most. */
Status geokeys_read(Reading *reading, const GeoKeys *given, Object *object);

/* The keys that were read, if `crs` is still what they gave; else new ones. With no crs, `directory_count` is 0. */
Status geokeys_write(Writing *writing, const Object *object, GeoKeys *keys);

/* Whether GDAL takes them to have a vertical system, as it does from GeoTIFF 1.1 on. */
bool geokeys_are_compound(const GeoKeys *keys);

/* The value of a key that is a code, or 0. */
int geokeys_code(const GeoKeys *keys, int key);
