/* A cloud spread evenly over a mesh. */
#include "daemon/engine/job.h"
#include "daemon/methods/rays/sampling.h"
#include "protocol/methods/rays.h"

static Status sample_plan(Job *job, const SampleRequest *request)
{
    Sampling *sampling;
    TRY(ARENA_NEW(&job->arena, 1, &sampling));
    job->prepared = sampling;
    TRY(sampling_open(request->mesh, "mesh", request->spacing, sampling));
    sampling->generator.keep = job->request.options.keep;
    job->plan = generator_plan(job, &sampling->generator);
    return STATUS_OK;
}

static Status sample_run(Job *job, const SampleRequest *request, Object *result)
{
    return sampling_run(job, job->prepared, job->granted_bytes, result);
}

COMPUTE_HANDLER(sample, SampleRequest, INPUTS_ANYWHERE);
