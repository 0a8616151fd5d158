/* Makes the arrays of a new cloud, span by span, with one kernel. */
#pragma once

#include "daemon/engine/job.h"
#include "kernels/sites/expand.h"

typedef struct {
    const char *name;
    Dtype dtype;
    int channels; /* 0 for one value a point */
} GeneratedArray;

typedef struct {
    GeneratedArray arrays[SPAN_MOST_ARRAYS];
    int array_count;
    int64_t count;     /* of points; a plan may give a bound */
    size_t held_bytes; /* on the device meanwhile */
    bool keep;         /* on the device, if there is room */
} Generator;

Plan generator_plan(const Job *job, const Generator *generator);

/* The kernel's arguments begin with `span`. `granted_bytes` is no less than the plan's least. */
Status generator_run(Job *job, const Generator *generator, Kernel *kernel, ItemSpan *span, size_t granted_bytes,
                     Object *cloud);
