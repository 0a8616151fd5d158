/* What winding numbers need of a mesh, built once and cached. */
#pragma once

#include "daemon/engine/sites.h"
#include "daemon/engine/target.h"
#include "kernels/solids/winding.h"

/* Adds the bytes and times of winding_open to a query that may hold other things already. */
void winding_plan(const Job *job, const Target *mesh, double beta, SitesQuery *query);

/* Counts crossings if the mesh has at most `most_edges` on its boundary, and else takes dipoles. */
Status winding_open(Job *job, const Target *mesh, uint32_t most_edges, double beta, Winding *winding);
