#include "daemon/jobs/run.h"

#include "common/clock.h"
#include "daemon/jobs/scheduler.h"
#include "daemon/store/cache.h"
#include "kernels/backend/profile.h"

static Status on_progress(void *owner, double fraction)
{
    Call *call = owner;
    const Job *job = &call->job;
    if (job->request.options.parts.group.given && job->plan.rows > 0)
        fraction = ((double)job->rows.first + fraction * (double)job->rows.count) / (double)job->plan.rows;
    if (fraction > call->progress)
        call->progress = fmin(fraction, 1);
    return call_check(call);
}

static void on_stage(void *owner, const char *name)
{
    ((Call *)owner)->stage = name;
}

static Status on_reserve(void *owner, size_t bytes)
{
    return scheduler_reserve(owner, bytes);
}

static Status run_method(Call *call)
{
    TRY(call_check(call));
    call->has_run = true;
    TRY(object_new(KIND_NONE, &call->result));
    TRY(call->handler->run(&call->job, call->job.request.fields, call->result));
    return json_check_memory();
}

Status job_run(Call *call, Compute *compute)
{
    Job *job = &call->job;
    Usage *usage = &call->usage;
    double began = clock_ms();
    usage->queue_ms += began - call->queued_ms;
    if (job->request.options.profile && !usage->profile)
        TRY(ARENA_ZEROED(&job->arena, 1, &usage->profile));
    json_forget_overdraft();
    job->compute = compute;
    compute_begin(compute, (ComputeOwner){call, on_progress, on_stage, on_reserve, (const int *)&call->interruption},
                  usage->profile);
    Status status = run_method(call);
    Error error = *error_last();
    Status ending = compute_end(compute);
    cache_release_job(job);
    job->compute = NULL;

    usage->compute_ms += clock_ms() - began;
    usage->chunks += max_i64(compute->chunk_count, 1);
    usage->peak_device_bytes = max_size(usage->peak_device_bytes, compute->peak_bytes);
    if (ending != STATUS_OK || status == STATUS_OK) /* the device's failure explains any other */
        return ending;
    error_raise(&error);
    return status;
}
