#include "daemon/queue/write_ahead.h"

#include "common/interruption.h"
#include "protocol/formats/output.h"
#include "protocol/json_tree.h"

static void write_draft(void *owner)
{
    WriteAhead *ahead = owner;
    HostPolicy policy = host_set_policy(HOST_REFUSE); /* a guess is not worth an eviction */
    interruption_watch(&ahead->draft.interruption);
    ahead->warnings = json_array();
    ahead->is_written = formats_write_arriving(ahead->format, ahead->draft.object, &ahead->draft.sites, ahead->warnings,
                                               ahead->output) == STATUS_OK &&
                        json_check_memory() == STATUS_OK;
    interruption_watch(NULL);
    host_set_policy(policy);
    if (!ahead->is_written)
        (void)output_empty(ahead->output); /* now, so that a disk does not stay full while the job runs */
}

static void after_writing(void *owner)
{
    WriteAhead *ahead = owner;
    ahead->is_busy = false;
    if (ahead->waiting)
        ahead->waiting->after(ahead->waiting->owner);
}

static void start_writing(void *owner)
{
    WriteAhead *ahead = owner;
    ahead->work = (Work){write_draft, after_writing, ahead, .is_spare = true};
    if (pool_has_spare())
        pool_run(&ahead->work);
    else
        after_writing(ahead);
}

static void on_shown(void *owner)
{
    WriteAhead *ahead = owner;
    ahead->is_busy = true;
    ahead->work = (Work){.after = start_writing, .owner = ahead};
    loop_post(&ahead->work);
}

void write_ahead_offer(WriteAhead *ahead, Job *job, OutputFiles *outputs)
{
    ahead->format = job->request.options.format;
    ahead->output = outputs_find(outputs, NULL);
    if (!ahead->output || !formats_write_from_front(ahead->format))
        return;
    draft_init(&ahead->draft, on_shown, ahead);
    job->draft = &ahead->draft;
}

bool write_ahead_delays(WriteAhead *ahead, Work *then)
{
    ahead->waiting = then;
    return ahead->is_busy;
}

Status write_ahead_take(WriteAhead *ahead, const Job *job, OutputFiles *outputs)
{
    if (!ahead->draft.object)
        return STATUS_OK;
    if (!ahead->is_written || !ahead->draft.came_true)
        return output_empty(ahead->output);
    for (size_t i = 0; i < json_array_size(ahead->warnings); i++)
        JOB_WARN(job, "%s", json_string_value(json_array_get(ahead->warnings, i)));
    outputs->were_written = true;
    return STATUS_OK;
}

void write_ahead_end(WriteAhead *ahead)
{
    object_release(ahead->draft.object);
    json_decref(ahead->warnings);
    ahead->draft.object = NULL;
    ahead->warnings = NULL;
}
