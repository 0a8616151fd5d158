/* GeoJSON (RFC 7946, and the `crs` member of its 2008 form). */
#pragma once

#include "protocol/formats/geometry/features.h"

Status geojson_read(Reading *reading, Object *object);
