/* What is told of the calls that have ended: metrics, and a line each in the log. Only the loop thread uses this. */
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

void monitoring_note_call(const CallLine *line);

/* The lines of one turn of the loop are written together. */
void call_log_flush(void);

/* In Prometheus's text format. */
void metrics_write(Writer *out);
