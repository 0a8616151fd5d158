/* The thickness of a solid's walls, at given sites or at samples of its faces. */
#include "kernels/solids/thickness.h"

#include "daemon/engine/step.h"
#include "daemon/methods/clouds/target_tree.h"
#include "daemon/methods/rays/sampling.h"
#include "daemon/methods/rays/scene.h"
#include "daemon/methods/solids/mesh_facts.h"

enum { DEFAULT_SAMPLES = 100000 };

typedef struct {
    TreeRecipe tree;
    bool is_inside_out, is_closed;
    double spacing; /* of the samples */
} Prepared;

static Status thickness_plan(Job *job, const ThicknessRequest *request)
{
    Prepared *prepared;
    TRY(ARENA_ZEROED(&job->arena, 1, &prepared));
    job->prepared = prepared;
    const At *at = &request->sites.at;
    const Target *mesh = &prepared->tree.target;
    MeshMeasures measures;
    const Object *solid = request->mesh;
    TRY(mesh_as_solid(&job->arena, &solid, &measures));
    TRY(target_open(solid, "mesh", NULL, &prepared->tree.target));
    prepared->is_closed = measures.is_closed;
    prepared->is_inside_out = measures.volume < 0;

    SitesQuery query = {
        .request = &request->sites, .dimensions = 3, .sorted = true, .outputs = {{DTYPE_F32}}, .site_ns = 5};
    if (!at->object) {
        Sampling sampling;
        prepared->spacing = at->spacing_count ? at->spacing[0] : sqrt(measures.area / DEFAULT_SAMPLES);
        TRY(sampling_open(request->mesh, "mesh", prepared->spacing, &sampling));
        query.sites_to_come = sampling.generator.count;
    }
    SitesQuery of_rays = {0};
    target_tree_plan(job, &prepared->tree, &query);
    scene_plan(job, mesh, &of_rays);
    query.target_box = mesh->box;
    query.setup_bytes = max_size(query.setup_bytes, query.held_bytes + of_rays.setup_bytes);
    query.held_bytes += of_rays.held_bytes;
    query.setup_ms += of_rays.setup_ms;
    return sites_plan(job, &query);
}

static Status run_on_samples(Job *job, const ThicknessRequest *request, double spacing, Object *result)
{
    Job *sampling;
    SampleRequest *sample;
    TRY(STEP_NEW(job, sample, &sampling, &sample));
    *sample = (SampleRequest){request->mesh, spacing};
    TRY(step_run(sampling, 0));
    ThicknessRequest on_samples = *request;
    on_samples.sites.at = (At){sampling->result, .margin = NAN};
    return step_continue(job, &on_samples, result);
}

static Status thickness_run(Job *job, const ThicknessRequest *request, Object *result)
{
    const Prepared *prepared = job->prepared;
    const Target *mesh = &prepared->tree.target;
    if (!request->sites.at.object)
        return run_on_samples(job, request, prepared->spacing, result);
    const NearestTree *tree;
    TRY(target_tree(job, &prepared->tree, &tree));
    ThicknessArgs args = {.nearest = *tree,
                          .inward = prepared->is_inside_out ? 1 : -1,
                          .unit = 1 / mesh->scale,
                          .is_closed = prepared->is_closed};
    TRY(scene_tree(job, mesh, &args.rays));
    return SITES_RUN_KERNEL(job, &mesh->to_local, measure_thickness, &args, result);
}

COMPUTE_HANDLER(thickness, ThicknessRequest, INPUTS_ANYWHERE);
