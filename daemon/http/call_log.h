/* Each call's line of the log. The lines of one turn of the loop are written together. Only that thread uses this. */
#pragma once

#include "daemon/calls/call.h"

/* `method` is NULL for a request that named none, and `call` for one that got no reply from a call. */
void call_log_add(const Method *method, Status code, double total_ms, size_t bytes_in, size_t bytes_out,
                  const Call *call);
void call_log_flush(void);
