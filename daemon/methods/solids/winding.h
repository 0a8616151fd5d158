/* What winding numbers need of a mesh, built once and cached, and the sign that they give to distances. */
#pragma once

#include "daemon/engine/sites.h"
#include "daemon/engine/target.h"
#include "kernels/solids/winding.h"

/* Adds the bytes and times of winding_open to a query that may hold other things already. */
void winding_plan(const Job *job, const Target *mesh, double beta, SitesQuery *query);

/* Counts crossings if the mesh has at most `most_edges` on its boundary, and else takes dipoles. */
Status winding_open(Job *job, const Target *mesh, uint32_t most_edges, double beta, Winding *winding);

/* For `project_points` on a mesh with `sign: "winding"`. */
typedef struct {
    Winding winding;
    float threshold, touch;
    bool by_rows;
} WindingSign;

/* Adds its bytes and times to a query that already has those of the distances. */
void winding_sign_plan(const Job *job, const Target *mesh, SitesQuery *query);

/* Before sites_run, once the distances' own tree is held. */
Status winding_sign_prepare(Job *job, const Target *mesh, double threshold, WindingSign *sign);

/* In a chunk function, after the kernel that wrote `distances` (by slot): negates those of the sites whose |winding
 * number| exceeds the threshold. NaNs, and distances that are 0 but for rounding, stay as they are. */
Status winding_sign_apply(Compute *compute, const WindingSign *sign, const SiteChunk *chunk, float *distances);
