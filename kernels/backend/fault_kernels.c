#include "kernels/backend/fault_kernels.h"

#ifdef GEOMD_FAULTS
KERNEL(write_through, target, index)
{
    **target = 1;
}
#endif
