/* A cloud's estimated normals, from the cache. */
#pragma once

#include "daemon/methods/clouds/target_tree.h"
#include "kernels/clouds/normals.h"

typedef struct {
    TreeRecipe tree; /* which keeps its copies */
    NormalsOptions options;
} NormalsRecipe;

/* Sets a query's held_bytes, setup_bytes and setup_ms to those of the normals. */
void cloud_normals_plan(const Job *job, const NormalsRecipe *recipe, SitesQuery *query);

/* By index, on the device. The tree is not held afterwards. */
Status cloud_normals(Job *job, const NormalsRecipe *recipe, const Vec3 **normals);
