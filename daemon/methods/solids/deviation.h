/* The step of `inspect` that measures a scan against a part (kernels/solids/deviation.h). It is no public method. */
#pragma once

#include "daemon/engine/job.h"
#include "kernels/solids/deviation.h"

typedef struct {
    const Object *part;
    SitesRequest sites;
    double tolerance, max_distance;
    float outward, sign;
    double thinnest_wall;

    const Object *seen;   /* a cloud of places on the part, with its normals; or NULL, to seek no deep defects */
    const Object *sample; /* the points of the scan that they came from, and the others that were tried */
    double seen_radius;   /* that each of them stands for */

    const Object *attached; /* see ScanFacts; it is used only with `seen` */
    double attached_radius;
} DeviationRequest;

/* Its outputs are `deviation`, `foot`, `foot_normal` and `agreement`. */
extern const Method deviation_method;
extern const Handler deviation_handler;
