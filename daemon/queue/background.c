#include "daemon/queue/background.h"

#include "common/clock.h"
#include "daemon/system/log.h"

enum { MOST_LONG_JOBS = 3, SLOTS = 5, KEPT_SECONDS = 24 * 3600 };

/* A job that is running. A signal handler reads it, so it has all that marking needs. */
typedef struct {
    const Record *_Atomic record;
    bool is_suspect;
    DiskPath suspect_mark, guilty_mark;
} Slot;

static Slot slots[SLOTS];
static RecordLine waiting = TAILQ_HEAD_INITIALIZER(waiting); /* in the order they were accepted */
static int waiting_count;

/* Jobs whose files are to go: those that the pool has, and those that came since. */
static RecordLine removing = TAILQ_HEAD_INITIALIZER(removing), to_remove = TAILQ_HEAD_INITIALIZER(to_remove);

static void remove_files(void *unused)
{
    Record *record;
    TAILQ_FOREACH (record, &removing, in_line)
        job_remove(&record->job);
}

static void remove_next(void *unused)
{
    static Work work = {remove_files, remove_next, .is_heavy = true};
    for (Record *record; (record = TAILQ_FIRST(&removing));) {
        TAILQ_REMOVE(&removing, record, in_line);
        record_free(record);
    }
    TAILQ_CONCAT(&removing, &to_remove, in_line);
    if (!TAILQ_EMPTY(&removing))
        pool_run(&work);
}

bool background_is_tidying(void)
{
    return !TAILQ_EMPTY(&removing);
}

static void remove_job(Record *record)
{
    record_unlist(record);
    TAILQ_INSERT_TAIL(&to_remove, record, in_line);
    if (!background_is_tidying())
        remove_next(NULL);
}

void background_expire(void)
{
    double oldest_kept = unix_seconds() - KEPT_SECONDS;
    for (Space *space = spaces(); space; space = space->next)
        for (int i = space->jobs.count - 1; i >= 0; i--) {
            Record *record = space->jobs.items[i];
            if (record->is_stored && record->job.has_ended && record->job.ended < oldest_kept)
                remove_job(record);
        }
}

static void begin_waiting(Record *record)
{
    Record *before = TAILQ_LAST(&waiting, RecordLine);
    while (before && before->job.accepted > record->job.accepted)
        before = TAILQ_PREV(before, RecordLine, in_line);
    if (before)
        TAILQ_INSERT_AFTER(&waiting, before, record, in_line);
    else
        TAILQ_INSERT_HEAD(&waiting, record, in_line);
    waiting_count++;
}

int background_waiting_count(void)
{
    return waiting_count;
}

void background_cancel(Record *record)
{
    record->job.is_canceled = true;
    if (record->is_stored) {
        DiskPath mark = job_file(&record->job, "canceled");
        disk_touch(&mark);
    }
}

void background_add(Call *call)
{
    Record *record = call->record;
    bool was_canceled = record->job.is_canceled;
    call->record = NULL;
    record->call = NULL;
    record->job = call->stored;
    record->is_stored = true;
    if (was_canceled)
        background_cancel(record);
    begin_waiting(record);
}

static int count_long_jobs(void)
{
    int count = 0;
    for (const Slot *slot = slots; slot < slots + SLOTS; slot++)
        count += slot->record && !slot->record->job.is_short;
    return count;
}

bool background_must_yield(const Call *call)
{
    StoredJob *job = &call->record->job;
    if (!job->is_short || call->ticket.class != JOB_LONG || call->state > CALL_RUN)
        return false;
    job->is_short = false;
    return count_long_jobs() > MOST_LONG_JOBS;
}

/* A suspect runs with no other background job. */
static Slot *free_slot_for(const StoredJob *job)
{
    Slot *free_slot = NULL;
    for (Slot *slot = slots; slot < slots + SLOTS; slot++) {
        if (slot->record && (slot->is_suspect || job->is_suspect))
            return NULL;
        if (!slot->record)
            free_slot = slot;
    }
    return job->is_short || count_long_jobs() < MOST_LONG_JOBS ? free_slot : NULL;
}

Record *background_take(void)
{
    double now = unix_seconds();
    bool suspect_waits = false; /* which nothing passes, or it might never be alone */
    Record *record;
    TAILQ_FOREACH (record, &waiting, in_line) {
        const StoredJob *job = &record->job;
        if (job->is_canceled || now > job->deadline)
            break;
        Slot *slot = suspect_waits || now < record->not_before ? NULL : free_slot_for(job);
        suspect_waits |= job->is_suspect;
        if (slot) {
            slot->is_suspect = job->is_suspect;
            slot->suspect_mark = job_file(job, "suspect");
            slot->guilty_mark = job_file(job, "guilty");
            slot->record = record;
            break;
        }
    }
    if (record) {
        TAILQ_REMOVE(&waiting, record, in_line);
        waiting_count--;
    }
    return record;
}

void background_blame(bool is_alone)
{
    for (const Slot *slot = slots; slot < slots + SLOTS; slot++)
        if (slot->record)
            disk_touch(slot->is_suspect && is_alone ? &slot->guilty_mark : &slot->suspect_mark);
}

void background_conclude(Call *call)
{
    Record *record = call->record;
    StoredJob *job = &record->job;
    double now = unix_seconds();
    for (Slot *slot = slots; slot < slots + SLOTS; slot++)
        if (slot->record == record)
            slot->record = NULL;
    call->record = NULL;
    record->call = NULL;
    job->kept = call->stored.kept;
    job->reserved_bytes = call->stored.reserved_bytes;
    if (call->error.code == STATUS_UNAVAILABLE && !record->is_deleted) {
        record->not_before = now + fmin(now - job->accepted, 1); /* a pause that doubles, up to a second */
        begin_waiting(record);
        return;
    }
    disk_unreserve(job->space, job->reserved_bytes);
    job_set_outcome(job, &call->error, now);
    log_event("job",
              json_pack("{ss ss ss ss sf}", "job", job->id, "space", job->space->name, "method", job->method->name,
                        "code", status_name(call->error.code), "compute_ms", round(call->ticket.usage.compute_ms)));
    if (record->is_deleted)
        remove_job(record);
}

static void take_recalled(const StoredJob *job)
{
    Record *record;
    if (record_add(job, &record) != STATUS_OK)
        return;
    record->is_background = record->is_stored = true;
    if (!job->has_ended)
        begin_waiting(record);
    else if (isinf(job->ended) && job_raise_outcome(job) != STATUS_OK)
        log_event("unreadable_job", error_to_json(error_last()));
}

void background_open(void)
{
    jobs_recall(take_recalled);
}
