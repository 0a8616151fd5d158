/* The file NAME.aux.xml, in which GDAL keeps what a raster's own format has no place for. */
#pragma once

#include "protocol/formats/cursor.h"
#include "protocol/formats/format.h"

/* Its crs and place replace the raster's own, as in GDAL. The nodata, scale and offset of a lone band are applied. */
Status aux_xml_apply(Reading *reading, Cursor xml, Object *raster);
