/* Buffers on nameless files, for what does not fit in host memory. */
#pragma once

#include "common/buffer.h"

/* Bytes that arrive in order, which count against --disk. Starts as {0}. */
typedef struct {
    bool is_open;
    int descriptor;
    size_t size;
} Spool;

Status spool_append(Spool *spool, const void *data, size_t size);
Status spool_finish(Spool *spool, Buffer **buffer);
void spool_discard(Spool *spool);

/* A buffer to write into: in memory if there is room, else on disk. It is for a result that leaves the device,
 * whose room was counted when it was kept. */
Status spool_or_allocate(size_t size, Buffer **buffer);
