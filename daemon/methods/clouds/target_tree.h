/* A target's NearestTree and a cloud's normals, given or estimated, from the cache. */
#pragma once

#include "daemon/engine/sites.h"
#include "daemon/engine/target.h"
#include "kernels/clouds/normals.h"

typedef struct {
    Target target;
    const Array *offsets; /* f32, one for each segment; or NULL */
    Copies copies;
} TreeRecipe;

/* Sets a query's held_bytes, setup_bytes and setup_ms to the tree's. */
void target_tree_plan(const Job *job, const TreeRecipe *recipe, SitesQuery *query);

/* Adds a tree that is built while all else is held. */
void target_tree_plan_more(const Job *job, const TreeRecipe *recipe, SitesQuery *query);

Status target_tree(Job *job, const TreeRecipe *recipe, const NearestTree **tree);

/* About how many of a cloud's points lie within a radius of one, if it is a surface. */
double target_points_within(const Target *cloud, double radius);

/* The vertices of a mesh or a polyline as a cloud, which lasts as long as `arena`. A cloud is itself. */
Status object_as_cloud(Arena *arena, const Object *object, const Object **cloud);

Vec3 up_of(const Object *object);

/* Makes the target's box exact if `sites` is a grid to be laid around it, and otherwise that of its bulk. */
Status target_fit_to_sites(Target *target, const SitesRequest *sites);

/* Refuses 3D sites against a 2D target. `at` may be NULL. */
Status target_check_sites(const Target *target, const Object *at);

/* Whether a polyline is closed rings, in plan. */
Status target_is_rings(const Target *target, bool *closed);

/* A cloud's `normals` on the device. */
Status target_normals(Job *job, const Target *target, Positions *normals);
size_t target_normals_bytes(const Target *target);

/* Refuses a cloud without them, blaming `field`. `need` ends "…, which": "`sign` needs". */
Status target_require_normals(const Target *target, const char *field, const char *need);

typedef struct {
    TreeRecipe tree; /* which keeps its copies */
    NormalsOptions options;
} NormalsRecipe;

/* Sets a query's held_bytes, setup_bytes and setup_ms to those of the normals. */
void cloud_normals_plan(const Job *job, const NormalsRecipe *recipe, SitesQuery *query);

/* By index, on the device. The tree is not held afterwards. */
Status cloud_normals(Job *job, const NormalsRecipe *recipe, const Vec3 **normals);
