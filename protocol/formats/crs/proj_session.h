/* One thread's turn with PROJ, whose only context is made on first use and can reach no file and no network. */
#pragma once

#include "common/arena.h"

#include <proj.h>

typedef struct {
    PJ_CONTEXT *context;
    Arena arena;
} ProjSession;

/* Close a session even if it failed to open. */
Status session_open(ProjSession *session);
void session_close(ProjSession *session);

/* Destroys `made` with the session. NULL passes through, and PROJ's functions refuse it in turn. */
PJ *session_own(ProjSession *session, PJ *made);

Status session_parse_crs(ProjSession *session, const char *text, PJ **crs);

/* An entry of the EPSG register, or NULL. */
PJ *session_look_up(ProjSession *session, int code, PJ_CATEGORY category);

/* A crs without its datum shift, and one without that or its vertical part. */
PJ *session_unbound(ProjSession *session, PJ *crs);
PJ *session_horizontal(ProjSession *session, PJ *crs);

/* The unit of an axis in metres or radians, or 0 if there is no such axis. */
double session_axis_unit(ProjSession *session, const PJ *crs, int axis);

bool is_geographic(const PJ *crs);
