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
    TreeRecipe part, dents, seen, unanswered, attached;
} Prepared;

static Status plan_cloud(const Job *job, const Object *cloud, TreeRecipe *recipe, SitesQuery *query)
{
    TRY(target_open(cloud, "scan", NULL, &recipe->target));
    target_tree_plan_more(job, recipe, query);
    query->held_bytes += target_normals_bytes(&recipe->target);
    return STATUS_OK;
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
    if (request->dents)
        TRY(plan_cloud(job, request->dents, &prepared->dents, &query));
    if (request->unanswered || request->finds_buried) {
        SitesQuery of_rays = {0};
        scene_plan(job, &prepared->part.target, &of_rays);
        query.setup_bytes = max_size(query.setup_bytes, query.held_bytes + of_rays.setup_bytes);
        query.held_bytes += of_rays.held_bytes;
        query.setup_ms += of_rays.setup_ms;
    }
    if (!request->unanswered)
        return sites_plan(job, &query);
    TRY(plan_cloud(job, request->unanswered, &prepared->unanswered, &query));
    TRY(plan_cloud(job, request->seen, &prepared->seen, &query));
    if (request->attached)
        TRY(plan_cloud(job, request->attached, &prepared->attached, &query));
    return sites_plan(job, &query);
}

static Status open_cloud(Job *job, const TreeRecipe *recipe, double radius, NearbyCloud *cloud)
{
    const Target *part = &((const Prepared *)job->prepared)->part.target, *own = &recipe->target;
    const NearestTree *tree;
    TRY(target_tree(job, recipe, &tree));
    *cloud = (NearbyCloud){*tree,
                           {.to_local = affine_identity()},
                           affine_compose(&own->to_local, &part->to_world),
                           (float)pow(radius * own->scale, 2)};
    return target_normals(job, own, &cloud->normals.given);
}

static Status open_seen(Job *job, const DeviationRequest *request, DeviationArgs *args)
{
    const Prepared *prepared = job->prepared;
    const Target *part = &prepared->part.target;
    args->deepest = (float)(DEEPEST * dvec3_length(dbox_size(part->box)) * part->scale);
    TRY(open_cloud(job, &prepared->unanswered, 2 * request->seen_radius, &args->unanswered));
    TRY(open_cloud(job, &prepared->seen, request->seen_radius, &args->seen));
    return request->attached ? open_cloud(job, &prepared->attached, request->attached_radius, &args->attached)
                             : STATUS_OK;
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
                          .to_world = part->to_world,
                          .finds_buried = request->finds_buried,
                          .needs_dent = request->needs_dent,
                          .table_point = vec3_from(affine_point(&part->to_local, request->table_point)),
                          .table_normal = request->table_normal};
    if (request->dents)
        TRY(open_cloud(job, &prepared->dents, request->dent_radius, &args.dents));
    if (request->unanswered || request->finds_buried)
        TRY(scene_tree(job, part, &args.rays));
    if (request->unanswered)
        TRY(open_seen(job, request, &args));
    return SITES_RUN_KERNEL(job, &part->to_local, measure_deviation, &args, result);
}

COMPUTE_HANDLER(deviation, DeviationRequest, INPUTS_ANYWHERE);
