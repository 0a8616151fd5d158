#include "daemon/methods/clouds/cloud_normals.h"

void cloud_normals_plan(const Job *job, const NormalsRecipe *recipe, SitesQuery *query)
{
    int64_t count = recipe->tree.target.count;
    target_tree_plan(job, &recipe->tree, query);
    size_t normals = (size_t)count * sizeof(Vec3);
    query->setup_bytes = max_size(query->setup_bytes, query->held_bytes + normals +
                                                          normals_scratch_bytes(job->tuning, count, &recipe->options));
    query->held_bytes = normals;
    query->setup_ms += 1e-6 * (double)count * recipe->options.neighbors;
}

static Status build_normals(Job *job, const void *context, void *value)
{
    const NormalsRecipe *recipe = context;
    const NearestTree *tree;
    Vec3 **normals = value;
    int64_t count = recipe->tree.target.count;
    TRY(target_tree(job, &recipe->tree, &tree));
    TRY(DEVICE_NEW(job->compute, "estimated normals", count, normals));
    compute_fill(job->compute, *normals, 0xff, (size_t)count * sizeof(Vec3)); /* NaN */
    TRY(normals_estimate(job->compute, tree, &recipe->options, *normals));
    return cache_let_go(job, tree);
}

Status cloud_normals(Job *job, const NormalsRecipe *recipe, const Vec3 **normals)
{
    CacheKey key = {"estimated normals", {recipe->tree.target.positions}, &recipe->options, sizeof recipe->options};
    const Vec3 *const *cached;
    TRY(cache_derive(job, &key, sizeof *cached, build_normals, recipe, &cached));
    *normals = *cached;
    return STATUS_OK;
}
