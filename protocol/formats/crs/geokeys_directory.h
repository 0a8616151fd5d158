/* The layout of GeoTIFF's key directory. */
#pragma once

#include <geotiff.h>
#include <geovalues.h>
#include <stdbool.h>
#include <stdint.h>
#include <xtiffio.h>

/* The directory is a header and then the keys, of four numbers each. */
enum {
    KEY_ID,
    KEY_LOCATION,
    KEY_COUNT,
    KEY_VALUE,
    KEY_SIZE,
    HEADER_MINOR_VERSION = 2,
    HEADER_KEY_COUNT = 3,
    MOST_ENTRIES = UINT16_MAX
};

/* How ArcGIS and GDAL store a crs that has no code. */
#define WKT_CITATION "ESRI PE String = "

/* The lengths that heights come in. */
static const struct {
    int code;
    const char *units, *name;
} key_units[] = {{Linear_Meter, "m", "metre"},
                 {Linear_Foot, "ft", "foot"},
                 {Linear_Foot_US_Survey, "us-ft", "US survey foot"},
                 {1033, "cm", "centimetre"},
                 {1025, "mm", "millimetre"}};

/* Whether it is EPSG's, and not unset or the file's own. */
static inline bool is_listed(int code)
{
    return code > 0 && code < KvUserDefined;
}
