#include "daemon/jobs/records.h"

#include <stdio.h>

enum { MOST_REMEMBERED = 1024 };

Lock records_lock = LOCK_INITIALIZER;
NameIndex records;

static RecordLine remembered = TAILQ_HEAD_INITIALIZER(remembered); /* foreground jobs that have ended, oldest first */
static int remembered_count;

static Status check_id(const char *id)
{
    size_t length = strlen(id);
    bool printable = length > 0 && length < JOB_ID_LIMIT;
    for (size_t i = 0; printable && i < length; i++)
        printable = (unsigned char)id[i] >= ' ' && id[i] != 0x7f;
    return printable ? STATUS_OK : INVALID_FIELD("job", "must be 1 to %d bytes of printable text", JOB_ID_LIMIT - 1);
}

Status record_new(const Call *call, Record **made)
{
    const CallOptions *options = &call->job.request.options;
    Digest request = {""};
    if (options->job) {
        TRY(check_id(options->job));
        TRY(digest_message(call->method->name, &call->message, options->background, &request));
    }
    Record *record;
    TRY(host_alloc_zeroed(sizeof *record, &record));
    if (options->job)
        snprintf(record->id, sizeof record->id, "%s", options->job);
    else
        snprintf(record->id, sizeof record->id, "job-%s", digest_random().text);
    record->method = call->method;
    record->request = request;
    record->is_named = options->job != NULL;
    record->is_background = options->background;
    TAILQ_INIT(&record->waiters);
    *made = record;
    return STATUS_OK;
}

Status record_find(const char *id, Record **record)
{
    *record = name_index_find(&records, id);
    if (*record && !(*record)->is_being_written)
        return STATUS_OK;
    error_record(STATUS_NOT_FOUND, "there is no job \"%.128s\": it has not arrived yet, or was deleted, or has expired",
                 id);
    error_blame("job");
    return STATUS_NOT_FOUND;
}

static const char *state_of(const Record *record)
{
    if (record->has_ended)
        return record->error.code == STATUS_OK ? "done" : record->error.code == STATUS_CANCELED ? "canceled" : "failed";
    if (record->call && record->call->has_run)
        return "running";
    return record->is_canceled ? "canceled" : "queued";
}

json_t *record_describe(const void *untyped)
{
    const Record *record = untyped;
    const Call *call = record->has_ended ? NULL : record->call;
    const char *state = state_of(record), *stage = call ? call->stage : NULL;
    double progress = call ? call->progress : record->has_ended && record->error.code == STATUS_OK;
    return json_pack("{ss ss sb ss sf ss so*}", "job", record->id, "method", record->method->name, "background",
                     record->is_background, "state", state, "progress", progress, "stage", stage ? stage : state,
                     "error",
                     record->has_ended && record->error.code != STATUS_OK ? error_to_json(&record->error) : NULL);
}

void record_forget_foreground(Record *record)
{
    if (!record->is_deleted)
        name_index_remove(&records, record);
    record->is_deleted = true;
    if (!record->has_ended)
        return; /* its call still points to it */
    TAILQ_REMOVE(&remembered, record, in_line);
    remembered_count--;
    host_free(record);
}

Status record_claim(Record *record, Record **same)
{
    Record *present = name_index_find(&records, record->id);
    *same = NULL;
    if (present && strcmp(present->request.text, record->request.text) != 0) {
        error_record(STATUS_FAILED_PRECONDITION,
                     "the id \"%s\" belongs to another request; choose a new one, or job_delete that job", record->id);
        error_blame("job");
        return STATUS_FAILED_PRECONDITION;
    }
    if (present && present->is_background) {
        *same = present;
        return STATUS_OK;
    }
    if (present && !present->has_ended && !present->call->interruption)
        return FAIL(STATUS_FAILED_PRECONDITION, "the job \"%s\" is already running for another connection", record->id);
    if (present)
        record_forget_foreground(present);
    return name_index_add(&records, record);
}

Status record_begin_foreground(Call *call)
{
    Record *record, *same;
    TRY(record_new(call, &record));
    record->call = call;
    lock_take(&records_lock);
    Status status = record_claim(record, &same);
    lock_drop(&records_lock);
    if (status == STATUS_OK)
        call->record = record;
    else
        host_free(record);
    return status;
}

void record_end_foreground(Record *record, const Error *error)
{
    lock_take(&records_lock);
    record->has_ended = true;
    record->error = *error;
    record->call = NULL;
    TAILQ_INSERT_TAIL(&remembered, record, in_line);
    remembered_count++;
    if (!record->is_named || record->is_deleted)
        record_forget_foreground(record);
    else if (remembered_count > MOST_REMEMBERED)
        record_forget_foreground(TAILQ_FIRST(&remembered));
    lock_drop(&records_lock);
}

void records_interrupt(bool background, Interruption why)
{
    lock_take(&records_lock);
    for (int i = 0; i < records.count; i++) {
        Record *record = records.items[i];
        if (record->call && record->is_background == background)
            call_interrupt(record->call, why);
    }
    lock_drop(&records_lock);
}

void records_close(void)
{
    for (int i = 0; i < records.count; i++)
        host_free(records.items[i]);
    name_index_release(&records);
}
