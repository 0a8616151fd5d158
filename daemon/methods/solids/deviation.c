#include "daemon/methods/solids/deviation.h"

#include "daemon/methods/clouds/target_tree.h"
#include "daemon/methods/rays/scene.h"

static const double DEEPEST = 0.5; /* of the part's diagonal */

const Method deviation_method = {
    .name = "deviation",
    .fields = (const Field[]){{FIELD(DeviationRequest, part, FIELD_OBJECT)}, {0}},
    .request_size = sizeof(DeviationRequest),
    .computes = true,
    .outputs = (const Output[]){[DEVIATION_VALUE] = {"deviation"},
                                [DEVIATION_FOOT] = {"foot"},
                                [DEVIATION_NORMAL] = {"foot_normal"},
                                [DEVIATION_AGREEMENT] = {"agreement"},
                                {0}},
};

typedef struct {
    TreeRecipe part, seen, sample;
} Prepared;

static void add_needs(SitesQuery *query, const SitesQuery *more)
{
    query->setup_bytes = max_size(query->setup_bytes, query->held_bytes + more->setup_bytes);
    query->held_bytes += more->held_bytes;
    query->setup_ms += more->setup_ms;
}

static Status deviation_plan(Job *job, const DeviationRequest *request)
{
    Prepared *prepared;
    TRY(ARENA_ZEROED(&job->arena, 1, &prepared));
    job->prepared = prepared;
    TRY(target_open(request->part, "part", NULL, &prepared->part.target));
    SitesQuery query = {.request = &request->sites,
                        .target_box = prepared->part.target.box,
                        .dimensions = 3,
                        .sorted = true,
                        .with_normals = true,
                        .outputs = {[DEVIATION_VALUE] = {DTYPE_F32},
                                    [DEVIATION_FOOT] = {DTYPE_F64, 3},
                                    [DEVIATION_NORMAL] = {DTYPE_F32, 3},
                                    [DEVIATION_AGREEMENT] = {DTYPE_F32}},
                        .site_ns = 3};
    target_tree_plan(job, &prepared->part, &query);
    if (request->seen) {
        SitesQuery of_rays = {0}, of_seen = {0}, of_sample = {0};
        TRY(target_open(request->seen, "scan", NULL, &prepared->seen.target));
        scene_plan(job, &prepared->part.target, &of_rays);
        target_tree_plan(job, &prepared->seen, &of_seen);
        TRY(target_open(request->sample, "scan", NULL, &prepared->sample.target));
        target_tree_plan(job, &prepared->sample, &of_sample);
        add_needs(&query, &of_sample);
        add_needs(&query, &of_rays);
        add_needs(&query, &of_seen);
        query.held_bytes += target_normals_bytes(&prepared->seen.target);
    }
    return sites_plan(job, &query);
}

static Status open_seen(Job *job, const DeviationRequest *request, DeviationArgs *args)
{
    const Prepared *prepared = job->prepared;
    const Target *part = &prepared->part.target, *seen = &prepared->seen.target;
    const NearestTree *tree;
    TRY(target_tree(job, &prepared->sample, &tree));
    args->sample = *tree;
    args->to_sample = affine_compose(&prepared->sample.target.to_local, &part->to_world);
    args->sample_radius = (float)(2 * request->seen_radius * prepared->sample.target.scale);
    TRY(scene_tree(job, part, &args->rays));
    TRY(target_tree(job, &prepared->seen, &tree));
    args->seen = *tree;
    args->seen_normals.to_local = affine_identity();
    args->to_seen = affine_compose(&seen->to_local, &part->to_world);
    args->seen_radius = (float)(request->seen_radius * seen->scale);
    args->deepest = (float)(DEEPEST * dvec3_length(dbox_size(part->box)) * part->scale);
    return target_normals(job, seen, &args->seen_normals.given);
}

static Status deviation_run(Job *job, const DeviationRequest *request, Object *result)
{
    const Prepared *prepared = job->prepared;
    const Target *part = &prepared->part.target;
    const NearestTree *tree;
    TRY(target_tree(job, &prepared->part, &tree));
    DeviationArgs args = {.tree = *tree,
                          .outward = request->outward,
                          .sign = request->sign,
                          .tolerance = (float)(request->tolerance * part->scale),
                          .max_distance = (float)fmin(request->max_distance * part->scale, 1e3),
                          .thinnest_wall = (float)(request->thinnest_wall * part->scale),
                          .to_world = part->to_world};
    if (request->seen)
        TRY(open_seen(job, request, &args));
    return SITES_RUN_KERNEL(job, &part->to_local, measure_deviation, &args, result);
}

COMPUTE_HANDLER(deviation, DeviationRequest, INPUTS_ANYWHERE);
