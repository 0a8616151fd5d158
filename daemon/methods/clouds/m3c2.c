/* The change between two surveys, along the surface's normal. */
#include "kernels/clouds/m3c2.h"

#include "daemon/engine/step.h"
#include "daemon/methods/clouds/target_tree.h"

typedef struct {
    TreeRecipe before, after;
    SitesRequest sites;
} Prepared;

static Status open_epoch(const Object *cloud, const char *field, TreeRecipe *recipe)
{
    recipe->copies = COPIES_KEPT;
    TRY(target_open(cloud, field, NULL, &recipe->target));
    if (recipe->target.positions->shape[1] != 3)
        return INVALID_FIELD(field, "has points with 2 coordinates, but change is measured in 3D; add z");
    return STATUS_OK;
}

static Status m3c2_plan(Job *job, const M3c2Request *request)
{
    Prepared *prepared;
    TRY(ARENA_ZEROED(&job->arena, 1, &prepared));
    job->prepared = prepared;
    TRY(open_epoch(request->before, "before", &prepared->before));
    TRY(open_epoch(request->after, "after", &prepared->after));
    prepared->sites = request->sites;
    At *at = &prepared->sites.at;
    if (at->spacing_count > 1)
        return INVALID_FIELD("at", "takes one `spacing`, to which `before` is thinned");
    if (at->spacing_count && (job->request.options.parts.group.given || array_given(&request->sites.mask)))
        return INVALID_FIELD("at", "`spacing` cannot go with `parts` or `mask`; `thin` the cloud first, and give that");
    if (!at->object)
        *at = (At){request->before, .margin = NAN};
    if (isnan(request->normal_radius) && !object_find(at->object, "normals"))
        return INVALID_FIELD("normal_radius", "is required, since the sites have no `normals` of their own");
    if (!job->request.options.outputs)
        job->request.outputs = (2u << M3C2_NORMALS) - 1;

    const Target *before = &prepared->before.target;
    double widest = fmax(request->radius, request->normal_radius);
    SitesQuery of_after, query = {.request = &prepared->sites,
                                  .target_box = before->bulk,
                                  .dimensions = 3,
                                  .sorted = true,
                                  .with_normals = true,
                                  .outputs = {[M3C2_DISTANCE] = {DTYPE_F32},
                                              [M3C2_UNCERTAINTY] = {DTYPE_F32},
                                              [M3C2_SIGNIFICANT] = {DTYPE_BOOL},
                                              [M3C2_NORMALS] = {DTYPE_F32, 3}},
                                  .site_ns = 1 + 0.02 * target_points_within(before, widest)};
    target_tree_plan(job, &prepared->before, &query);
    target_tree_plan(job, &prepared->after, &of_after);
    query.setup_bytes = max_size(query.setup_bytes, query.held_bytes + of_after.setup_bytes);
    query.held_bytes += of_after.held_bytes;
    query.setup_ms += of_after.setup_ms;
    return sites_plan(job, &query);
}

static Status run_on_thinned(Job *job, const M3c2Request *request, Object *result)
{
    Job *thinning;
    ThinRequest *thin;
    TRY(STEP_NEW(job, thin, &thinning, &thin));
    Object *cloud; /* without its crs: its coordinates are true lengths already */
    TRY(object_new_in(&job->arena, KIND_CLOUD, &cloud));
    for (const Member *member = request->before->members;
         member < request->before->members + request->before->member_count; member++)
        TRY(object_put(cloud, member->name, &member->array));
    thin->cloud = cloud;
    thin->spacing = request->sites.at.spacing[0];
    TRY(step_run(thinning, 0.1));
    TRY(object_copy_attributes(thinning->result, request->before));
    M3c2Request on_thinned = *request;
    on_thinned.sites.at = (At){thinning->result, .margin = NAN};
    return step_continue(job, &on_thinned, result);
}

static Status load_epoch(Job *job, const TreeRecipe *recipe, const Target *before, Epoch *epoch)
{
    const NearestTree *tree;
    TRY(target_tree(job, recipe, &tree));
    *epoch = (Epoch){*tree, affine_compose(&recipe->target.to_local, &before->to_world), recipe->target.scale};
    return STATUS_OK;
}

static Status m3c2_run(Job *job, const M3c2Request *request, Object *result)
{
    if (request->sites.at.spacing_count)
        return run_on_thinned(job, request, result);
    const Prepared *prepared = job->prepared;
    M3c2Args args = {.up = up_of(request->before),
                     .normal_radius = isnan(request->normal_radius) ? 0 : request->normal_radius,
                     .radius = request->radius,
                     .depth = request->depth,
                     .registration_error = request->registration_error};
    const Target *before = &prepared->before.target;
    TRY(load_epoch(job, &prepared->before, before, &args.before));
    TRY(load_epoch(job, &prepared->after, before, &args.after));
    return SITES_RUN_KERNEL(job, &before->to_local, measure_change, &args, result);
}

COMPUTE_HANDLER(m3c2, M3c2Request, INPUTS_ANYWHERE);
