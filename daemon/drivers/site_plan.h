/* What the two halves of the sites driver share: site_plan.c decides, and sites.c runs. */
#pragma once

#include "daemon/drivers/sites.h"

enum {
    SOURCE_POINTS,
    SOURCE_HEIGHTS,
    SOURCE_MASK,
    SOURCE_NORMALS,
    SOURCE_INPUTS,
    SOURCE_COUNT = SOURCE_INPUTS + SITE_MOST_INPUTS
};

/* An array with one entry a site that goes to the device. */
typedef struct {
    const Array *array; /* NULL if there is none */
    size_t site_bytes;
    bool outlives_call;
} SiteSource;

typedef struct {
    SitesQuery query;
    const Object *at;
    bool made_here; /* the caller has not seen these sites */
    Affine transform;
    int64_t sites, row_sites; /* in all, and in each entry of the first axis */
    SiteSource sources[SOURCE_COUNT];
} SitePlan;

/* How one run is cut. */
typedef struct {
    int64_t sites, chunk_sites;
    bool resident_sources; /* those that outlive the call are whole on the device, in the cache */
    bool resident_outputs;
    bool sorted;
} SiteCut;

SiteCut site_plan_cut(const Job *job, const SitePlan *plan, int64_t sites);
