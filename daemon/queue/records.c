#include "daemon/queue/records.h"

#include <inttypes.h>
#include <stdio.h>

enum { MOST_REMEMBERED = 1024 };

static RecordLine remembered = TAILQ_HEAD_INITIALIZER(remembered); /* foreground jobs that have ended, oldest first */
static int remembered_count;

static Record *find(Space *space, const char *id)
{
    Record *record = name_index_find(&space->jobs, id);
    if (record)
        return record;
    char damaged[JOB_ID_LIMIT];
    job_id_if_damaged(id, damaged);
    return name_index_find(&space->jobs, damaged);
}

Status record_find(Space *space, const char *id, Record **record)
{
    if ((*record = find(space, id)))
        return STATUS_OK;
    error_record(STATUS_NOT_FOUND, "there is no job \"%.128s\": it has not arrived yet, or was deleted, or has expired",
                 id);
    error_blame("job");
    return STATUS_NOT_FOUND;
}

static json_t *describe(const char *id, const Method *method, bool is_background, const char *state, double progress,
                        const char *stage)
{
    return json_pack("{so ss sb ss sf ss}", "job", text_to_json(id, strlen(id)), "method",
                     method ? method->name : "unknown", "background", is_background, "state", state, "progress",
                     progress, "stage", stage ? stage : state);
}

/* A job that is stopped before its method starts shows at once as it will end. */
static json_t *describe_stopped(const char *id, const Method *method, bool is_background, int why)
{
    Status code = interruption_status(&why);
    json_t *description = describe(id, method, is_background, code == STATUS_CANCELED ? "canceled" : "failed", 0, NULL);
    json_object_set_new(description, "error", error_to_json(error_last()));
    return description;
}

static json_t *describe_live(const char *id, const Call *call, bool is_background, bool is_canceled)
{
    int why = is_canceled ? INTERRUPTED_BY_CANCEL : __atomic_load_n(&call->ticket.interruption, __ATOMIC_RELAXED);
    CallState state = call->state;
    const char *stage = call->ticket.stage;
    bool has_run = state >= CALL_RUN || stage;
    bool is_stopped = why == INTERRUPTED_BY_CANCEL || why == INTERRUPTED_BY_HANG_UP || why == INTERRUPTED_BY_DEADLINE;
    if (is_stopped && (!has_run || !call->ticket.scheduler))
        return describe_stopped(id, call->caller.method, is_background, why);
    if (state != CALL_RUN)
        stage = state == CALL_WAIT ? "queued" : CALL_STATE_NAMES[state];
    return describe(id, call->caller.method, is_background, has_run ? "running" : "queued", call->ticket.progress,
                    stage);
}

json_t *call_describe(const Call *call)
{
    return describe_live(call->caller.job, call, false, false);
}

json_t *record_describe(const void *untyped)
{
    const Record *record = untyped;
    const StoredJob *job = &record->job;
    if (record->call)
        return describe_live(job->id, record->call, record->is_background, job->is_canceled);
    if (!job->has_ended && job->is_canceled)
        return describe_stopped(job->id, job->method, record->is_background, INTERRUPTED_BY_CANCEL);
    const char *state = !job->has_ended                ? "queued"
                        : job->code == STATUS_OK       ? "done"
                        : job->code == STATUS_CANCELED ? "canceled"
                                                       : "failed";
    json_t *description =
        describe(job->id, job->method, record->is_background, state, job->has_ended && job->code == STATUS_OK, NULL);
    if (job_raise_outcome(job) != STATUS_OK)
        json_object_set_new(description, "error", error_to_json(error_last()));
    return description;
}

Status record_add(const StoredJob *job, Record **record)
{
    TRY(host_alloc(sizeof **record, record));
    **record = (Record){*job};
    Status status = name_index_add(&job->space->jobs, *record);
    if (status != STATUS_OK)
        host_free(*record);
    return status;
}

void record_unlist(Record *record)
{
    if (!record->is_deleted)
        name_index_remove(&record->job.space->jobs, record);
    record->is_deleted = true;
}

void record_free(Record *record)
{
    host_free(record->job.failure);
    host_free(record);
}

void record_forget(Record *record)
{
    record_unlist(record);
    if (record->call)
        return;
    TAILQ_REMOVE(&remembered, record, in_line);
    remembered_count--;
    record_free(record);
}

/* Random in every process, and without a system call for each job. */
static void make_up_id(char *id)
{
    static Digest prefix;
    static uint64_t count;
    if (!prefix.text[0])
        prefix = digest_random();
    snprintf(id, JOB_ID_LIMIT, "job-%.16s%016" PRIx64, prefix.text, ++count * UINT64_C(0x9e3779b97f4a7c15));
}

static Status give_up_id(Record *present, const Call *call, Record **repeated)
{
    const char *request = present->job.request.text;
    if (present->is_stored && !*request)
        return job_raise_outcome(&present->job);
    if (*request && strcmp(request, call->stored.request.text) != 0) {
        error_record(STATUS_FAILED_PRECONDITION,
                     "the id \"%s\" belongs to another request; choose a new one, or job_delete that job",
                     present->job.id);
        error_blame("job");
        return STATUS_FAILED_PRECONDITION;
    }
    if (present->is_background) {
        *repeated = present;
        return STATUS_OK;
    }
    if (present->call && !is_interrupted(&present->call->ticket.interruption))
        return FAIL(STATUS_FAILED_PRECONDITION, "the job \"%s\" is already running for another connection",
                    present->job.id);
    if (present->was_cut_off && !present->call) { /* its client took that for a lost connection, and is trying again */
        present->was_cut_off = false;
        return job_raise_outcome(&present->job);
    }
    record_forget(present);
    return STATUS_OK;
}

Status record_claim(Call *call, Record **repeated)
{
    const CallOptions *options = &call->job.request.options;
    *repeated = NULL;
    if (options->job)
        snprintf(call->stored.id, JOB_ID_LIMIT, "%s", options->job);
    else if (options->background)
        snprintf(call->stored.id, JOB_ID_LIMIT, "job-%s", digest_random().text);
    else
        make_up_id(call->stored.id);
    Record *present = options->job ? find(call->job.space, options->job) : NULL;
    if (present)
        TRY(give_up_id(present, call, repeated));
    if (*repeated)
        return STATUS_OK;
    TRY(record_add(&call->stored, &call->record));
    call->record->is_named = options->job != NULL;
    call->record->is_background = options->background;
    call->record->call = call;
    return STATUS_OK;
}

void record_conclude(Call *call)
{
    bool was_stopped = call->error.code == STATUS_CANCELED || call->error.code == STATUS_DEADLINE_EXCEEDED;
    if (!call->record && was_stopped && call->caller.job[0] && !find(call->job.space, call->caller.job)) {
        StoredJob job = {.space = call->job.space, .method = call->caller.method};
        memcpy(job.id, call->caller.job, JOB_ID_LIMIT);
        if (record_add(&job, &call->record) == STATUS_OK)
            call->record->is_named = true;
    }
    Record *record = call->record;
    if (!record)
        return;
    call->record = NULL;
    record->call = NULL;
    record->is_background = false;
    record->was_cut_off = call->is_cut_off;
    if (!call->ticket.scheduler) /* it never got as far as the line, so its id is free for a corrected request */
        record->job.request = (Digest){""};
    bool is_remembered = record->is_named && !record->is_deleted && (call->ticket.scheduler || was_stopped);
    if (is_remembered)
        job_set_outcome(&record->job, &call->error, 0);
    TAILQ_INSERT_TAIL(&remembered, record, in_line);
    remembered_count++;
    if (!is_remembered || remembered_count > MOST_REMEMBERED)
        record_forget(is_remembered ? TAILQ_FIRST(&remembered) : record);
}

void records_close(void)
{
    for (Space *space = spaces(); space; space = space->next)
        for (int i = 0; i < space->jobs.count; i++)
            record_free(space->jobs.items[i]);
}
