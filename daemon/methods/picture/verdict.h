/* The step of `inspect` that draws the part from six sides, coloured by where it passes. It is no public method. */
#pragma once

#include "daemon/engine/job.h"

typedef struct {
    const Object *part;
    const Object *measured; /* a cloud on the host, with `deviation`, `foot` and `foot_normal` */
    double tolerance;
    double radius; /* around its foot, that a point colours */
} VerdictRequest;

/* The result has one array, INSPECTION_VIEWS. */
extern const Method verdict_method;
extern const Handler verdict_handler;
