/* Between WKT and an object's `crs`. */
#pragma once

#include "protocol/formats/crs/proj_session.h"
#include "protocol/object.h"

Status crs_set_text(Object *object, const char *text);
Status crs_set_epsg(Object *object, int code);

/* For formats that state their crs as WKT: sets `crs` to the EPSG code that the text is equivalent to, or else to the
 * text itself; and gives any `crs` as WKT 1, in the arena. */
Status crs_read_wkt(const char *wkt, size_t length, Object *object);
Status crs_write_wkt(Arena *arena, const char *crs, const char **wkt);

/* Within a session: crs_read_wkt; the EPSG code of an equivalent crs, or 0; and WKT 2 where `dialect` will not do. */
Status session_read_wkt(ProjSession *session, const char *wkt, size_t length, Object *object);
int session_identify(ProjSession *session, PJ *crs);
const char *session_as_wkt(ProjSession *session, const PJ *crs, PJ_WKT_TYPE dialect);
