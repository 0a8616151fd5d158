/* Several objects as one. They were joined when the request was read (daemon/engine/join.h), as for any such field. */
#include "daemon/engine/job.h"
#include "protocol/methods/clouds.h"

static Status merge_plan(Job *job, const MergeRequest *request)
{
    job->plan = (Plan){.result_bytes = object_bytes(request->objects)};
    return STATUS_OK;
}

static Status merge_run(Job *job, const MergeRequest *request, Object *result)
{
    return object_copy(result, request->objects);
}

COMPUTE_HANDLER(merge, MergeRequest, INPUTS_ANYWHERE);
