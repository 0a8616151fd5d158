/* An object after an affine map. */
#include "daemon/engine/frame.h"
#include "daemon/engine/job.h"
#include "daemon/engine/placement.h"
#include "protocol/methods/clouds.h"

static Status transform_plan(Job *job, const TransformRequest *request)
{
    Affine *affine;
    TRY(ARENA_NEW(&job->arena, 1, &affine));
    job->prepared = affine;
    job->plan = (Plan){.result_bytes = object_moved_bytes(request->object),
                       .gpu_ms = 1e-5 * object_site_count(request->object)};
    return affine_from_field(&request->transform, "transform", affine);
}

static Status transform_run(Job *job, const TransformRequest *request, Object *result)
{
    TRY(object_move(request->object, job->prepared, result));
    return frame_follow_move(job->prepared, result);
}

COMPUTE_HANDLER(transform, TransformRequest, INPUTS_ON_HOST);
