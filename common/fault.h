/* Fault injection. Only builds with GEOMD_FAULTS have it; elsewhere no fault ever strikes. */
#pragma once

#include <stdbool.h>

typedef enum {
    FAULT_HOST_ALLOCATION,
    FAULT_DEVICE_ALLOCATION,
    FAULT_FILE_WRITE,
    FAULT_DEVICE_ERROR,
    FAULT_DEVICE_STALL,
    FAULT_CRASH,
    FAULT_KIND_COUNT
} FaultKind;

#ifdef GEOMD_FAULTS
/* After `skip` occasions, the next `count` fail. Returns how often the previous setting struck. */
long fault_arm(FaultKind kind, long skip, long count);
bool fault_strikes(FaultKind kind);
#else
#define fault_strikes(kind) false
#endif
