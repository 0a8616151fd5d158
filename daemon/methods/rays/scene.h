/* The mesh that rays are cast at. */
#pragma once

#include "daemon/engine/sites.h"
#include "daemon/engine/target.h"
#include "kernels/rays/cast.h"

/* Adds the tree's bytes and time to a query. */
void scene_plan(const Job *job, const Target *scene, SitesQuery *query);

/* From the cache, or built. */
Status scene_tree(Job *job, const Target *scene, RayTree *tree);

/* How far rounding may put a point of the mesh from it, in the tree's frame. */
double scene_touch(const Target *scene, bool point_is_float32);

/* Refuses limits that leave no room. `max_distance` is NaN for none. */
Status scene_check_limits(double min_distance, double max_distance);

/* The tree, with limits that are given in the world's units. */
Status scene_for_casting(Job *job, const Target *scene, double min_distance, double max_distance, CastScene *cast);
