/* A real device fault, for builds with GEOMD_FAULTS. */
#pragma once

#include "kernels/backend/kernel.h"

KERNEL_DECLARE(write_through, int *);
