/* PLY (Turk, "The PLY polygon file format", 1994). */
#pragma once

#include "protocol/formats/geometry/table.h"

/* The names of each type, the original one first. */
extern const char *const ply_type_names[DTYPE_LIMIT][2];

/* Comments that begin with this hold the `crs`, a piece each. */
#define PLY_CRS_COMMENT "comment crs "

Status ply_read(Reading *reading, Object *object);
Status ply_write(Writing *writing, const Object *object);
