/* Inside and outside by winding number, for `project_points` on a mesh with `sign: "winding"`. */
#pragma once

#include "daemon/methods/solids/winding_cache.h"

typedef struct {
    Winding winding;
    float threshold;
    bool by_rows;
} WindingSign;

/* Adds its bytes and times to a query that already has those of the distances. */
void winding_sign_plan(const Job *job, const Target *mesh, SitesQuery *query);

/* Before sites_run, once the distances' own tree is held. */
Status winding_sign_prepare(Job *job, const Target *mesh, double threshold, WindingSign *sign);

/* In a chunk function, after the kernel that wrote `distances` (by slot): negates those of the sites whose |winding
 * number| exceeds the threshold. Zeros and NaNs stay as they are. */
Status winding_sign_apply(Compute *compute, const WindingSign *sign, const SiteChunk *chunk, float *distances);
