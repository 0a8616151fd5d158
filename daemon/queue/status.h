/* What /v1/status and /metrics tell of the daemon. Only the loop thread uses this. */
#pragma once

#include "daemon/queue/queue.h"

/* Its count of objects is the space's. */
json_t *status_describe(const Space *space, int connections);

typedef struct {
    const char *name;
    uint64_t value;
    const char *help;
} Gauge;

void status_read_gauges(int connections, void (*take)(void *context, const Gauge *gauge), void *context);
