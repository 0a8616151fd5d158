/* LAZ: LAS records, compressed in chunks that do not depend on each other, and then a table of the chunks' sizes.
 *
 * LASzip trusts its input, so it runs in helper processes (laz_helper.cc), where a damaged file can neither crash nor
 * hang the daemon. Each core gets one, and passes it a chunk at a time through a socket. They end with the arena. */
#pragma once

#include "protocol/formats/geometry/las.h"

typedef struct Laz Laz;

/* Finds the chunks, and refuses a file that is too short for its points. */
Status laz_open(Arena *arena, const LasFile *file, Laz **opened);

/* Hands every record to `take`, in runs, in any order and from several threads. */
typedef void TakeRecords(void *context, const uint8_t *records, int64_t first, int64_t count);
Status laz_decode(Laz *laz, TakeRecords *take, void *context);

/* For point formats 6 to 8: the content of the LASzip record, and what stands in place of the points. */
void laz_describe(const LasHeader *header, Writer *record);
Status laz_encode(Arena *arena, const LasHeader *header, const uint8_t *records, Writer *out);
