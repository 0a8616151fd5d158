/* The points of a LAZ file, as LAS records. LASzip trusts its input, so it runs in a child process, where a damaged
 * file can neither crash nor hang the daemon. */
#pragma once

#include "protocol/formats/geometry/las.h"

typedef struct Laz Laz;

/* The child ends with the reading's arena. */
Status laz_open(Reading *reading, const LasFile *file, Laz **opened);

/* The next `count` records, STRIDED_BLOCK at most. They last until the next call. */
Status laz_next(Laz *laz, int64_t count, Cursor *records);
