/* The change between two surveys, along the surface's normal. */
#include "kernels/clouds/m3c2.h"

#include "daemon/engine/step.h"
#include "daemon/methods/clouds/target_tree.h"

enum { LEAST_GUIDE_POINTS = 3 };

typedef struct {
    TreeRecipe before, after;
    TreeRecipe guide; /* see m3c2.h. It has no object until steps have made one */
    bool needs_guide;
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

static Status plan_sites(Job *job, const M3c2Request *request, Prepared *prepared)
{
    const Target *before = &prepared->before.target;
    double widest = fmax(request->radius, request->normal_radius);
    SitesQuery query = {.request = &prepared->sites,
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
    target_tree_plan_more(job, &prepared->after, &query);
    if (prepared->guide.target.object) {
        target_tree_plan_more(job, &prepared->guide, &query);
        query.held_bytes += target_normals_bytes(&prepared->guide.target);
    }
    return sites_plan(job, &query);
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
    prepared->needs_guide = !object_find(at->object, "normals");
    if (!job->request.options.outputs)
        job->request.outputs = (2u << M3C2_NORMALS) - 1;
    return plan_sites(job, request, prepared);
}

/* Only its points, unless `with_fields`. */
static Status thin_before(Job *job, const M3c2Request *request, double spacing, bool with_fields, Object **thinned)
{
    Job *thinning;
    ThinRequest *thin;
    TRY(STEP_NEW(job, thin, &thinning, &thin));
    Object *cloud; /* without its crs: its coordinates are true lengths already */
    TRY(object_new_in(&job->arena, KIND_CLOUD, &cloud));
    for (const Member *member = request->before->members;
         member < request->before->members + request->before->member_count; member++)
        if (with_fields || &member->array == object_positions(request->before))
            TRY(object_put(cloud, member->name, &member->array));
    thin->cloud = cloud;
    thin->spacing = spacing;
    TRY(step_run(thinning, 0.1));
    *thinned = thinning->result;
    return object_copy_attributes(*thinned, request->before);
}

static Status run_on_thinned(Job *job, const M3c2Request *request, Object *result)
{
    Object *thinned;
    TRY(thin_before(job, request, request->sites.at.spacing[0], true, &thinned));
    M3c2Request on_thinned = *request;
    on_thinned.sites.at = (At){thinned, .margin = NAN};
    return step_continue(job, &on_thinned, result);
}

static Status make_guide(Job *job, const M3c2Request *request, Prepared *prepared)
{
    Object *thinned;
    prepared->needs_guide = false; /* later parts use the same */
    TRY(thin_before(job, request, request->normal_radius / 2, false, &thinned));
    if (object_site_count(thinned) >= LEAST_GUIDE_POINTS) {
        Job *estimating;
        NormalsRequest *normals;
        TRY(STEP_NEW(job, estimate_normals, &estimating, &normals));
        normals->cloud = thinned;
        TRY(step_run(estimating, 0.2));
        TRY(open_epoch(estimating->result, "before", &prepared->guide));
    }
    TRY(plan_sites(job, request, prepared));
    return step_resume(job);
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
    Prepared *prepared = job->prepared;
    if (prepared->needs_guide)
        TRY(make_guide(job, request, prepared));
    M3c2Args args = {.up = up_of(request->before),
                     .normal_radius = isnan(request->normal_radius) ? 0 : request->normal_radius,
                     .radius = request->radius,
                     .depth = request->depth,
                     .registration_error = request->registration_error};
    const Target *before = &prepared->before.target;
    TRY(load_epoch(job, &prepared->before, before, &args.before));
    TRY(load_epoch(job, &prepared->after, before, &args.after));
    if (prepared->guide.target.object) {
        TRY(load_epoch(job, &prepared->guide, before, &args.guide));
        TRY(target_normals(job, &prepared->guide.target, &args.guide_normals));
    }
    return SITES_RUN_KERNEL(job, &before->to_local, measure_change, &args, result);
}

COMPUTE_HANDLER(m3c2, M3c2Request, INPUTS_ANYWHERE);
