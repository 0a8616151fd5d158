/* Each call's line of the log. The lines of one turn of the loop are written together. Only that thread uses this. */
#pragma once

#include "daemon/queue/call.h"

typedef struct {
    const Method *method;   /* NULL for a request that named none */
    const Space *space;     /* NULL for a stranger */
    const Call *call;       /* NULL unless it got its reply from one */
    const char *request_id; /* the client's own text */
    Status code;
    double total_ms;
    size_t bytes_in, bytes_out;
} CallLine;

void call_log_add(const CallLine *line);
void call_log_flush(void);
