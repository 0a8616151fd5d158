/* GeoJSON (RFC 7946, and the `crs` member of its 2008 form). */
#pragma once

#include "protocol/formats/format.h"

/* This entry of `meta` has a letter for each line that was read, so that polygons are written back as polygons. */
#define GEOJSON_ROLES "geojson_roles"
enum { ROLE_LINE = 'l', ROLE_OUTLINE = 'o', ROLE_HOLE = 'h' };

Status geojson_read(Reading *reading, Object *object);
