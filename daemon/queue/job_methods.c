#include "daemon/queue/job_methods.h"

#include "daemon/queue/background.h"
#include "daemon/queue/encode.h"
#include "protocol/methods/all.h"

/* Its body is still arriving, or waits to be decoded, or it was stopped there and has yet to end. */
static bool is_early(const Call *other, const Call *call, const char *id)
{
    CallState state = other->state;
    bool is_ending = state == CALL_ENCODE && is_interrupted(&other->ticket.interruption);
    return !other->record && (state <= CALL_DECODE || is_ending) && other->job.space == call->job.space &&
           strcmp(other->caller.job, id) == 0;
}

static Status describe_job(Call *call, const CallList *calls, const char *id)
{
    Record *record;
    Status status = record_find(call->job.space, id, &record);
    Call *other;
    TAILQ_FOREACH (other, calls, in_list)
        if (*id && is_early(other, call, id) && !(record && (record->call || record->is_background)))
            break;
    if (other || record)
        call->job.result_json = other ? call_describe(other) : record_describe(record);
    return other ? STATUS_OK : status;
}

static void cancel_record(Record *record)
{
    if (record->call)
        ticket_interrupt(&record->call->ticket, INTERRUPTED_BY_CANCEL);
    if (!record->job.has_ended)
        background_cancel(record);
}

static Status cancel_job(Call *call, const CallList *calls, const char *id)
{
    Record *record;
    if (record_find(call->job.space, id, &record) == STATUS_OK)
        cancel_record(record);
    Call *other;
    TAILQ_FOREACH (other, calls, in_list)
        if (*id && is_early(other, call, id))
            ticket_interrupt(&other->ticket, INTERRUPTED_BY_CANCEL);
    return describe_job(call, calls, id);
}

static Status await_result(Call *call, const char *id)
{
    Record *record;
    TRY(record_find(call->job.space, id, &record));
    if (!record->is_background)
        return FAIL(STATUS_FAILED_PRECONDITION, "\"%s\" is a foreground job, whose answer goes to its own call", id);
    if (!record->job.has_ended) {
        call->awaited = id;
        return STATUS_OK;
    }
    TRY(job_raise_outcome(&record->job));
    call->stored = record->job;
    call->deadline_ms = INFINITY; /* its `timeout` bounds only the wait */
    call->encode = encode_stored_answer;
    call->wants_heavy = disk_size(job_file(&record->job, "answer")) > LIGHT_BYTES;
    return STATUS_OK;
}

/* A job that has yet to end is only disowned here, and removed when it has. */
static Status delete_job(Call *call, const char *id)
{
    Record *record;
    TRY(record_find(call->job.space, id, &record));
    cancel_record(record);
    if (!record->is_stored) {
        record_forget(record);
        return STATUS_OK;
    }
    call->stored = record->job;
    call->deletes_stored = true;
    record_unlist(record);
    if (record->job.has_ended)
        record_free(record);
    return STATUS_OK;
}

Status job_methods_serve(Call *call, const CallList *calls)
{
    const Method *method = call->caller.method;
    if (method == &job_list_method) {
        const PageRequest *page = call->job.request.fields;
        call->job.result_json = json_object();
        name_index_page(&call->job.space->jobs, page->page_token, (int)page->page_size, record_describe, "jobs",
                        call->job.result_json);
        return STATUS_OK;
    }
    const char *id = ((const JobRequest *)call->job.request.fields)->job;
    return method == &job_status_method   ? describe_job(call, calls, id)
           : method == &job_cancel_method ? cancel_job(call, calls, id)
           : method == &job_result_method ? await_result(call, id)
                                          : delete_job(call, id);
}
