#include "common/fault.h"

#ifdef GEOMD_FAULTS
#include <stdatomic.h>

static struct {
    atomic_long skip, count, struck;
} faults[FAULT_KIND_COUNT];

long fault_arm(FaultKind kind, long skip, long count)
{
    faults[kind].count = 0;
    faults[kind].skip = skip;
    long struck = atomic_exchange(&faults[kind].struck, 0);
    faults[kind].count = count;
    return struck;
}

bool fault_strikes(FaultKind kind)
{
    if (faults[kind].count <= 0 || faults[kind].skip-- > 0 || faults[kind].count-- <= 0)
        return false;
    faults[kind].struck++;
    return true;
}
#endif
