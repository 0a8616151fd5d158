#include "daemon/engine/job.h"

static void forget_plan(Job *job)
{
    object_release(job->result);
    json_decref(job->result_json);
    json_decref(job->summary);
    arena_release(&job->arena);
    memset(job->output_moments, 0, sizeof job->output_moments);
    job->output_moment_count = 0;
    job->plan = (Plan){0};
    job->result = NULL;
    job->result_json = job->summary = NULL;
}

void job_release(Job *job)
{
    forget_plan(job);
    request_release(&job->request);
    job->handle_count = 0;
}

Status job_plan(Job *job)
{
    forget_plan(job);
    job->summary = json_object();
    job->fields = job->request.fields;
    TRY(json_check_memory());
    const Format *format;
    if (job->request.options.format)
        TRY(formats_find_writer(job->request.options.format, &format));
    Request *request = &job->request;
    if (!request->is_settled)
        TRY(frames_settle(request, &request->frames));
    request->is_settled = true;
    if (request->joining)
        json_object_update(job->summary, request->joining);
    frames_report(request->frames, job->summary);
    for (int i = 0; i < job->request.object_count && job->handler->inputs == INPUTS_ON_HOST; i++)
        TRY(object_fetch(job->request.objects[i]));
    TRY(job->handler->plan(job, job->fields));
    job->plan.full_bytes = max_size(job->plan.full_bytes, job->plan.min_bytes);
    job_begin_rows(job, 0, 0);
    return json_check_memory();
}

Status job_run(Job *job)
{
    TRY(object_new(KIND_NONE, &job->result));
    Status status = job->handler->run(job, job->fields, job->result);
    draft_conclude(job->draft, status == STATUS_OK ? job->result : NULL);
    TRY(status);
    if (frames_change_result(job->request.frames)) {
        TRY(compute_wait(job->compute));
        TRY(frames_restore(job->request.frames, job->result, job->summary));
    }
    return json_check_memory();
}

void job_begin_rows(Job *job, int64_t first, int64_t repeated)
{
    const Parts *parts = &job->request.options.parts;
    job->rows = (Rows){first, min_i64(parts->group.given ? parts->size : INT64_MAX, job->plan.rows - first), repeated};
}

Status job_check_fits(const Job *job)
{
    size_t budget = job->device->budget;
    if (job->plan.min_bytes > budget)
        return FAIL(STATUS_RESOURCE_EXHAUSTED,
                    "this needs at least %s of device memory (%zu bytes), and --device-memory is %s; "
                    "raise it, or use a smaller input",
                    size_text(job->plan.min_bytes).text, job->plan.min_bytes, size_text(budget).text);
    const CallOptions *options = &job->request.options;
    bool may_stay_on_device = options->keep && job->plan.result_bytes <= budget;
    if (job->plan.result_bytes > host_limit() && !options->parts.group.given && !may_stay_on_device)
        return FAIL(
            STATUS_RESOURCE_EXHAUSTED, "the result would take %s, more than the %s that --host-memory leaves; %s",
            size_text(job->plan.result_bytes).text, size_text(host_limit()).text,
            job->request.method->has_parts ? "ask for fewer sites (a coarser spacing), or stream it with `parts`"
                                           : "ask for less, or raise it");
    return STATUS_OK;
}

json_t *job_summary(const Job *job)
{
    json_t *summary = json_object();
    for (int i = 0; i < job->output_moment_count; i++) {
        Moments restored = job->output_moments[i].moments, *moments = &restored;
        frames_restore_moments(job->request.frames, job->output_moments[i].name, moments);
        double count = moments->count ? (double)moments->count : NAN;
        json_t *entry = json_pack(
            "{sI sI so so so so}", "count", (json_int_t)moments->count, "missing", (json_int_t)moments->missing, "min",
            json_number_or_null(moments->count ? moments->least : NAN), "max",
            json_number_or_null(moments->count ? moments->most : NAN), "mean",
            json_number_or_null(moments->sum / count), "rms", json_number_or_null(sqrt(moments->squares / count)));
        json_object_set_new(summary, job->output_moments[i].name, entry);
    }
    json_object_update(summary, job->summary);
    json_object_set_new(summary, "warnings", job->request.warnings ? json_incref(job->request.warnings) : json_array());
    return summary;
}
