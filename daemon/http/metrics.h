/* Prometheus's text format. Only the loop thread uses this. */
#pragma once

#include "protocol/method.h"

/* `method` is NULL for a request that named none. */
void metrics_count_call(const Method *method, Status code, double ms);
void metrics_write(Writer *out);
