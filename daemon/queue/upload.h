/* A request's body as it arrives: in pooled memory, or on disk if it is large. Only the loop thread uses this. */
#pragma once

#include "daemon/store/spool.h"
#include "protocol/writer.h"

/* Starts as {0}. */
typedef struct {
    bool is_json;
    size_t received;
    Writer memory;
    Buffer *whole; /* in place of `memory`, after upload_fix */
    Spool spool;
} Upload;

/* `claimed` is the Content-Length, or 0. It is checked before anything is allocated. */
Status upload_begin(Upload *upload, size_t claimed, bool is_json);

/* Before the first byte of a body that is in memory: gives it its `claimed` size, so that `whole` can be shared. */
Status upload_fix(Upload *upload, size_t claimed);

Status upload_add(Upload *upload, const void *data, size_t size);
Status upload_finish(Upload *upload, Buffer **body);
void upload_discard(Upload *upload);

/* For any thread: whether bodies that are still arriving hold a fair share of host memory. */
bool uploads_hold_memory(void);
