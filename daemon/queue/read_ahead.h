/* Reading the files of a form while its body arrives, on one of the pool's spare threads.
 *
 * It only anticipates. The call is decoded as always once its body is whole, and takes what was read ahead where that
 * is what it would have made itself: from the same bytes, under the same name, for the same kinds and with no options.
 * Anything else is dropped, failures included, so no answer depends on how the body arrived. */
#pragma once

#include "protocol/formats/formats.h"
#include "protocol/method.h"

typedef struct ReadAhead ReadAhead;

enum { READ_AHEAD_LEAST_BYTES = 1 << 20 }; /* of a body */

/* On the loop. `body` has its final size, and nothing in it yet. NULL if no thread or no memory is to spare. */
ReadAhead *read_ahead_begin(const Method *method, const char *content_type, Buffer *body);
void read_ahead_advance(ReadAhead *ahead, size_t received);

/* As formats_read, once the body is whole. `ahead` may be NULL. */
Status read_ahead_take(ReadAhead *ahead, const File *files, int count, const FileOptions *options, KindSet wanted,
                       json_t *warnings, Object *object);

/* Drops what was not taken, without waiting for the thread, and sets `*ahead` to NULL. */
void read_ahead_end(ReadAhead **ahead);

/* How many files have been taken read, or gunzipped. */
uint64_t read_ahead_count(void);
