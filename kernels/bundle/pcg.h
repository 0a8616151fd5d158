/* The iterative solver of the reduced camera system (pcg_kernels.c). */
#pragma once

#include "kernels/bundle/bundle.h"

typedef struct Pcg Pcg;

size_t pcg_bytes(const DeviceBundle *bundle);
Status pcg_open(Compute *compute, const DeviceBundle *bundle, Pcg **opened);

/* Fills the bundle's steps, after schur_reduce. */
Status pcg_solve(Pcg *pcg, Deadline *deadline);
