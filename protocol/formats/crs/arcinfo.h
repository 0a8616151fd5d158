/* The .prj of ArcInfo, which has a keyword and a value on each line. Older ESRI ASCII rasters come with one. */
#pragma once

#include "protocol/formats/cursor.h"
#include "protocol/object.h"

/* Sets `crs`, and `units` for the heights. Refuses all but UTM in metres and degrees, on WGS84, NAD83 or NAD27. */
Status crs_read_arcinfo(Cursor text, Object *object);
