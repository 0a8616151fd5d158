/* Runs chunks so that the upload of one, the kernels of the one before and the download of the one before that overlap.
 * Chunk k uses the caller's buffers of slot k % PIPELINE_SLOTS, which must be allocated before the run. */
#pragma once

#include "kernels/backend/compute.h"

enum { PIPELINE_SLOTS = 2 };

typedef struct {
    void *context;
    /* The first and the last copy with transfer_upload and transfer_download, on the stream given. */
    Status (*stage_in)(void *context, int64_t chunk, Stream *stream);
    Status (*compute)(void *context, int64_t chunk);
    Status (*stage_out)(void *context, int64_t chunk, Stream *stream);
} Pipeline;

/* Reports progress after each chunk, within the current span, and stops when that fails. While a chunk computes, the
 * span is that chunk's. */
Status pipeline_run(Compute *compute, const Pipeline *pipeline, int64_t chunk_count);

/* The buffers through which `count` items pass, so many at a time: one for each slot that is used. */
Status pipeline_alloc_slots(Compute *compute, const char *name, int64_t count, int64_t at_a_time, size_t item_bytes,
                            uint8_t *slots[PIPELINE_SLOTS]);
