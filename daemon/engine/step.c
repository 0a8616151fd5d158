#include "daemon/engine/step.h"

#include "daemon/engine/cache.h"
#include "daemon/engine/scheduler.h"

static void release_step(void *step)
{
    job_release(step);
}

Status step_new(Job *job, const Method *method, const Handler *handler, Job **step, void *request_pointer)
{
    TRY(ARENA_NEW(&job->arena, 1, step));
    **step = (Job){handler, job->space, job->device, job->tuning, job->cache, .ticket = job->ticket};
    TRY(arena_defer(&job->arena, release_step, *step));
    Request *request = &(*step)->request;
    TRY(request_of_defaults(method, request));
    request->options.keep = true;
    request->is_settled = true; /* its inputs come from the job's */
    request->warnings = job->request.warnings;
    memcpy(request_pointer, &request->fields, sizeof request->fields);
    return STATUS_OK;
}

Status step_run(Job *step, double share)
{
    Ticket *ticket = step->ticket;
    request_list_objects(&step->request);
    TRY(job_plan(step));
    TRY(job_check_fits(step));
    TRY(object_new(KIND_NONE, &step->result));
    TRY(scheduler_readmit(ticket, step));

    double from = ticket->step_from, span = ticket->step_span;
    ticket->step_span = share;
    Status status = step->handler->run(step, step->fields, step->result);
    Error error = *error_last();
    Status waiting = compute_wait(step->compute);
    cache_release_job(step);
    ticket->step_from = from + share;
    ticket->step_span = fmax(span - share, 0);
    step->result->has_handle = true; /* so that later steps find its arrays on the device */
    return status == STATUS_OK ? waiting : error_raise(&error);
}

Status step_resume(Job *job)
{
    TRY(job_check_fits(job));
    job_begin_rows(job, job->rows.first, job->rows.repeated);
    return scheduler_readmit(job->ticket, job);
}

Status step_continue(Job *job, const void *request, Object *result)
{
    void *fields;
    TRY(arena_alloc(&job->arena, job->request.method->request_size, &fields));
    job->fields = memcpy(fields, request, job->request.method->request_size);
    TRY(job->handler->plan(job, fields));
    TRY(step_resume(job));
    return job->handler->run(job, fields, result);
}
