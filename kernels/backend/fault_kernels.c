#include "kernels/backend/fault_kernels.h"

#ifdef GEOMD_FAULTS
KERNEL_DECLARE(write_through, int *);

KERNEL(write_through, target, index)
{
    **target = 1;
}

#ifndef __CUDACC__
#include "common/fault.h"
#include "kernels/backend/compute.h"

#include <signal.h>

void inject_device_faults(Compute *compute)
{
    if (fault_strikes(FAULT_CRASH))
        raise(SIGSEGV);
    if (!fault_strikes(FAULT_DEVICE_ERROR))
        return;
    int *nowhere = NULL; /* a real illegal access on a GPU, and its outcome on the CPU */
    DeviceResult result = compute_is_gpu()
                              ? the_device.backend->launch(compute->stream, &kernel_write_through, &nowhere, 1, NULL)
                              : DEVICE_LOST;
    compute_note(compute, result, "running an injected fault");
}
#endif
#endif
