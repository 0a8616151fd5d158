/* Points spread over a mesh, for `sample` and for the sky methods. */
#pragma once

#include "daemon/engine/generate.h"
#include "daemon/engine/target.h"
#include "kernels/rays/sample.h"

typedef struct {
    Target mesh;
    SampleArgs args;
    Generator generator; /* its count is exact */
} Sampling;

/* `field` is the mesh's. */
Status sampling_open(const Object *mesh, const char *field, double spacing, Sampling *sampling);

/* Leaves nothing on the device but a cloud that is kept there. */
Status sampling_run(Job *job, const Sampling *sampling, size_t granted_bytes, Object *cloud);
