/* Opens the device, and settles the budgets that the flags left open. */
#pragma once

#include "daemon/queue/queue.h"

typedef struct {
    char device[32];      /* a --device that names the one chosen */
    size_t staging_bytes; /* of pinned memory for each lane */
} Resources;

Status resources_open(Device *device, Resources *resources);
