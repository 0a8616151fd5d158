/* The generalised winding number at each site (Jacobson et al. 2013). */
#include "daemon/engine/job.h"
#include "daemon/methods/solids/winding.h"
#include "protocol/methods/solids.h"

static Status winding_number_plan(Job *job, const WindingRequest *request)
{
    Target *mesh;
    TRY(ARENA_NEW(&job->arena, 1, &mesh));
    TRY(target_open(request->mesh, "mesh", NULL, mesh));
    job->prepared = mesh;
    SitesQuery query = {
        .request = &request->sites, .target_box = mesh->box, .dimensions = 3, .sorted = true, .outputs = {{DTYPE_F32}}};
    winding_plan(job, mesh, request->beta, &query);
    return sites_plan(job, &query);
}

static Status winding_number_run(Job *job, const WindingRequest *request, Object *result)
{
    const Target *mesh = job->prepared;
    WindingSitesArgs args = {0};
    TRY(winding_open(job, mesh, SOLID_FEW_EDGES, request->beta, &args.winding));
    return SITES_RUN_KERNEL(job, &mesh->to_local, winding_sites, &args, result);
}

COMPUTE_HANDLER(winding_number, WindingRequest, INPUTS_ANYWHERE);
