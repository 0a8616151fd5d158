/* The crs of GeoTIFF keys that spell out its parts instead of giving one code. */
#pragma once

#include "protocol/formats/crs/geokeys.h"
#include "protocol/formats/crs/proj_session.h"

/* NULL if the keys define none. The session owns it. */
PJ *custom_crs_from_keys(ProjSession *session, const GeoKeys *keys, const char *name);
