#include "daemon/methods/rays/scene.h"

static const char TREE_NAME[] = "ray tree";

void scene_plan(const Job *job, const Target *scene, SitesQuery *query)
{
    CacheKey key = target_key(scene, TREE_NAME);
    query->target_box = scene->box;
    query->held_bytes += ray_tree_bytes(job->tuning, scene->count);
    query->setup_bytes = max_size(query->setup_bytes, target_shape_open_bytes(scene));
    query->setup_bytes =
        max_size(query->setup_bytes, target_shape_bytes(scene) + ray_tree_build_bytes(job->tuning, scene->count));
    if (!cache_contains(job, &key))
        query->setup_ms += 0.5 + 3e-6 * (double)scene->count;
}

static Status build_tree(Job *job, const void *scene, void *tree)
{
    Shape shape;
    compute_stage(job->compute, "building the tree");
    TRY(target_shape_open(job, scene, &shape));
    TRY(ray_tree_build(job->compute, &shape, tree));
    return target_shape_close(job, &shape);
}

Status scene_tree(Job *job, const Target *scene, RayTree *tree)
{
    CacheKey key = target_key(scene, TREE_NAME);
    const RayTree *cached;
    TRY(cache_derive(job, &key, sizeof *cached, build_tree, scene, &cached));
    *tree = *cached;
    return STATUS_OK;
}

double scene_touch(const Target *scene, bool point_is_float32)
{
    DVec3 farthest = dvec3_max(scene->box.high, dvec3_scale(scene->box.low, -1));
    return 5e-7 + (point_is_float32 ? 0x1p-24 * dvec3_length(farthest) * scene->scale : 0);
}

Status scene_check_limits(double min_distance, double max_distance)
{
    if (max_distance < min_distance)
        return INVALID_FIELD("max_distance", "It is %g, below `min_distance` (%g), so nothing can be hit; raise it.",
                             max_distance, min_distance);
    return STATUS_OK;
}

Status scene_for_casting(Job *job, const Target *scene, double min_distance, double max_distance, CastScene *cast)
{
    cast->to_world = scene->to_world;
    cast->min_distance = min_distance * scene->scale;
    cast->max_distance = isnan(max_distance) ? INFINITY : max_distance * scene->scale;
    return scene_tree(job, scene, &cast->tree);
}
