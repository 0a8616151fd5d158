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
    DVec3 table_point; /* see ScanFacts */
    Vec3 table_normal;

    bool finds_buried;   /* see DeviationArgs */
    bool needs_dent;     /* see DeviationArgs */
    const Object *dents; /* or NULL */
    double dent_radius;

    /* Clouds with normals, for deep defects. Without the first, none is sought. */
    const Object *unanswered; /* the points of a sample of the scan that got no answer at first */
    const Object *seen;       /* the feet of its others */
    double seen_radius;       /* that each of them stands for */
    const Object *attached;   /* see ScanFacts; or NULL */
    double attached_radius;
} DeviationRequest;

/* Its outputs are `deviation`, `foot`, `foot_normal` and `agreement`. */
extern const Method deviation_method;
extern const Handler deviation_handler;
