/* The layout of GeoTIFF's key directory. */
#pragma once

#include <geotiff.h>
#include <geovalues.h>
#include <stdbool.h>
#include <stdint.h>
#include <xtiffio.h>

/* The directory is a header and then the keys, of four numbers each. */
enum { KEY_ID, KEY_LOCATION, KEY_COUNT, KEY_VALUE, KEY_SIZE, HEADER_KEY_COUNT = 3, MOST_ENTRIES = UINT16_MAX };

/* How ArcGIS and GDAL store a crs that has no code. */
#define WKT_CITATION "ESRI PE String = "

/* Whether it is EPSG's, and not unset or the file's own. */
static inline bool is_listed(int code)
{
    return code > 0 && code < KvUserDefined;
}
