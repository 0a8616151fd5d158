/* An array that kernels read piece by piece: from the cache if the job has room for all of it, else through one slot.
 */
#pragma once

#include "daemon/engine/job.h"

typedef struct {
    Compute *compute;
    const Array *array;
    size_t entry_bytes;
    const uint8_t *whole;
    uint8_t *slot;
} Feed;

/* The slot holds `slot_entries` of `entry_bytes` each. With FEED_WHOLE there is none. */
#define FEED_WHOLE 0
Status feed_open(Feed *feed, Job *job, const Array *array, size_t entry_bytes, int64_t slot_entries);

/* Points `*piece` at these entries on the device, for the work that is queued before the next call. */
Status feed_piece(const Feed *feed, int64_t first, int64_t count, const void **piece);
