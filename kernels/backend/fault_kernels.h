/* Device faults on demand, in builds with GEOMD_FAULTS. */
#pragma once

#include "kernels/backend/device.h"

#ifdef GEOMD_FAULTS
void inject_device_faults(Compute *compute);
#else
#define inject_device_faults(compute) ((void)0)
#endif
