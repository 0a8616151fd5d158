#include "daemon/jobs/background.h"

#include "common/clock.h"
#include "daemon/jobs/job_files.h"
#include "daemon/jobs/scheduler.h"
#include "daemon/system/config.h"
#include "daemon/system/log.h"

#include <stdio.h>

enum { SLOTS = 3, KEPT_SECONDS = 24 * 3600, REPORT_BYTES = 16 << 10 };

/* A job that is running. A signal handler reads it, so it has all that marking needs. */
typedef struct {
    atomic_bool taken;
    bool is_suspect;
    DiskPath suspect_mark, guilty_mark;
    const Record *record;
} Slot;

/* All under records_lock. */
static Slot slots[SLOTS];
static RecordLine waiting = TAILQ_HEAD_INITIALIZER(waiting); /* in the order they were accepted */
static RecordLine running = TAILQ_HEAD_INITIALIZER(running);
static int waiting_count, waiter_count;
static bool stopped;

static double unix_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void begin_waiting(Record *record)
{
    Record *before = TAILQ_LAST(&waiting, RecordLine);
    while (before && before->accepted > record->accepted)
        before = TAILQ_PREV(before, RecordLine, in_line);
    if (before)
        TAILQ_INSERT_AFTER(&waiting, before, record, in_line);
    else
        TAILQ_INSERT_HEAD(&waiting, record, in_line);
    waiting_count++;
}

int background_waiting_count(void)
{
    lock_take(&records_lock);
    int count = waiting_count;
    lock_drop(&records_lock);
    return count;
}

static void run_from_disk(void *owner)
{
    Call *call = owner;
    Status status = call_check(call);
    if (status == STATUS_OK)
        status = job_files_read_body(call->record, &call->body);
    if (status == STATUS_OK)
        call_prepare(call);
    else
        call_finish(call, status);
}

/* A job that is only to be ended needs no slot. */
static void launch(Record *record, Slot *slot, double now)
{
    Call *call;
    if (call_new(record->method, &call) != STATUS_OK)
        return;
    TAILQ_REMOVE(&waiting, record, in_line);
    waiting_count--;
    TAILQ_INSERT_TAIL(&running, record, in_line);
    record->call = call;
    call->record = record;
    call->runs_background_job = true;
    call->runs_alone = record->is_suspect;
    call->usage.queue_ms = 1e3 * fmax(now - record->accepted, 0);
    call->deadline_ms = call->began_ms + 1e3 * (record->deadline - now);
    call->began_ms -= call->usage.queue_ms;
    memcpy(call->content_type, record->content_type, sizeof call->content_type);
    if (record->is_canceled)
        call_interrupt(call, INTERRUPTED_BY_CANCEL);
    if (slot) {
        slot->record = record;
        slot->is_suspect = record->is_suspect;
        slot->suspect_mark = job_file(record, "suspect");
        slot->guilty_mark = job_file(record, "guilty");
        slot->taken = true;
    }
    call->work = (Work){run_from_disk, call};
    threads_post(ON_HEAVY_POOL, &call->work);
}

/* A suspect runs with no other background job. */
static Slot *free_slot_for(const Record *record)
{
    Slot *free_slot = NULL;
    for (Slot *slot = slots; slot < slots + SLOTS; slot++) {
        if (slot->taken && (slot->is_suspect || record->is_suspect))
            return NULL;
        free_slot = slot->taken ? free_slot : slot;
    }
    return free_slot;
}

static void launch_what_can_run(void)
{
    double now = unix_seconds();
    bool is_blocked = false;
    for (Record *record = TAILQ_FIRST(&waiting), *next; record && !stopped; record = next) {
        next = TAILQ_NEXT(record, in_line);
        if (record->is_canceled || record->is_deleted || now > record->deadline) {
            launch(record, NULL, now);
        } else if (!is_blocked && now >= record->not_before) {
            Slot *slot = free_slot_for(record);
            is_blocked = !slot;
            if (slot)
                launch(record, slot, now);
        }
    }
}

void background_blame(void)
{
    bool alone = scheduler_running_count() <= 1;
    for (const Slot *slot = slots; slot < slots + SLOTS; slot++)
        if (slot->taken)
            disk_touch(slot->is_suspect && alone ? slot->guilty_mark.text : slot->suspect_mark.text);
}

static Status reply_accepted(Call *call, const char *id)
{
    return reply_json(&call->reply, 202, json_pack("{ss}", "job", id));
}

static Status claim(Record *record, bool *is_repeat)
{
    Record *same = NULL;
    lock_take(&records_lock);
    bool is_full = (size_t)waiting_count >= config.max_queue && !name_index_find(&records, record->id);
    Status status = is_full ? FAIL(STATUS_UNAVAILABLE, "the queue is full: %zu jobs wait (--max-queue); try again",
                                   config.max_queue)
                            : record_claim(record, &same);
    lock_drop(&records_lock);
    *is_repeat = same != NULL;
    return status;
}

static Status write_job(Record *record, Call *call)
{
    const Job *job = &call->job;
    size_t result_bytes = min_size(job->plan.result_bytes, SIZE_MAX / 4) + REPORT_BYTES;
    for (int i = 0; i < job->request.object_count && job_wants_whole_object(job); i++)
        result_bytes += object_bytes(job->request.objects[i]);
    TRY(disk_reserve(result_bytes));
    record->reserved_disk_bytes = result_bytes;
    record->accepted = unix_seconds();
    record->deadline = record->accepted + (call->deadline_ms - clock_ms()) / 1e3;
    memcpy(record->content_type, call->content_type, sizeof record->content_type);
    TRY(reply_accepted(call, record->id)); /* first, since nothing may fail once the job is on disk */
    return job_files_write_request(record, call);
}

Status background_accept(Call *call)
{
    Record *record;
    bool is_repeat;
    TRY(record_new(call, &record));
    record->is_being_written = true;
    record->folder = disk_path("jobs/%s", digest_random().text);
    Status status = claim(record, &is_repeat);
    if (status != STATUS_OK || is_repeat) {
        status = is_repeat ? reply_accepted(call, record->id) : status;
        host_free(record);
        return status;
    }

    status = write_job(record, call);
    if (status != STATUS_OK) {
        disk_unreserve(record->reserved_disk_bytes);
        job_files_remove(record);
    }
    lock_take(&records_lock);
    record->is_being_written = false;
    if (status == STATUS_OK) {
        begin_waiting(record);
        launch_what_can_run();
    } else {
        name_index_remove(&records, record);
        host_free(record);
    }
    lock_drop(&records_lock);
    return status;
}

/* Runs on a pool, once the job has ended or the wait has. */
static Status answer_waiter(Call *call)
{
    lock_take(&records_lock);
    Record *found, record;
    Status status = record_find(call->awaited_job, &found);
    if (status == STATUS_OK)
        record = *found;
    lock_drop(&records_lock);
    TRY(status);
    if (!record.is_background)
        return FAIL(STATUS_FAILED_PRECONDITION, "\"%s\" is a foreground job, whose answer goes to its own call",
                    record.id);
    if (!record.has_ended) {
        TRY(call_check(call));
        return FAIL(STATUS_UNAVAILABLE, "the job has not ended, and this call cannot wait for it now: the daemon is "
                                        "stopping, or half of --max-connections wait already. Try again");
    }
    TRY(error_raise(&record.error));
    return job_files_read_answer(record.folder.text, call->accepts_safetensors, &call->reply);
}

static void finish_waiter(void *call)
{
    call_finish(call, answer_waiter(call));
}

static void end_waits(Record *record, bool all)
{
    for (Call *call = TAILQ_FIRST(&record->waiters), *next; call; call = next) {
        next = TAILQ_NEXT(call, in_line);
        if (!all && call_check(call) == STATUS_OK)
            continue;
        TAILQ_REMOVE(&record->waiters, call, in_line);
        waiter_count--;
        call->work = (Work){finish_waiter, call};
        threads_post(record->has_ended ? ON_HEAVY_POOL : ON_LIGHT_POOL, &call->work);
    }
}

void background_await(Call *call)
{
    Record *record;
    lock_take(&records_lock);
    bool waits = record_find(call->awaited_job, &record) == STATUS_OK && record->is_background && !record->has_ended &&
                 !stopped && (size_t)waiter_count < (config.max_connections + 1) / 2;
    if (waits) {
        TAILQ_INSERT_TAIL(&record->waiters, call, in_line);
        waiter_count++;
    }
    lock_drop(&records_lock);
    if (!waits)
        finish_waiter(call);
}

static void end_on_disk(const Record *record, Call *call, Handle *kept, double ended)
{
    if (call->error.code == STATUS_OK && job_files_write_answer(record, call, kept) != STATUS_OK)
        call->error = *error_last();
    if (call->error.code == STATUS_UNAVAILABLE)
        return;
    HostPolicy policy = host_set_policy(HOST_OVERDRAW);
    json_check_memory();
    if (job_files_write_outcome(record, &call->error, kept, ended) != STATUS_OK && call->error.code == STATUS_OK)
        call->error = *error_last();
    host_set_policy(policy);
}

void background_conclude(Call *call)
{
    Record *record = call->record;
    Handle kept = {""};
    double now = unix_seconds();
    if (call->error.code != STATUS_UNAVAILABLE) {
        disk_unreserve(record->reserved_disk_bytes);
        record->reserved_disk_bytes = 0;
        end_on_disk(record, call, &kept, now);
    }
    if (call->error.code != STATUS_OK && kept.text[0])
        store_delete(kept.text);

    lock_take(&records_lock);
    for (Slot *slot = slots; slot < slots + SLOTS; slot++)
        if (slot->record == record) {
            slot->taken = false;
            slot->record = NULL;
        }
    TAILQ_REMOVE(&running, record, in_line);
    record->call = NULL;
    record->kept = kept;
    bool is_deleted = record->is_deleted;
    if (call->error.code == STATUS_UNAVAILABLE && !is_deleted) {
        record->not_before = now + fmin(now - record->accepted, 1); /* a pause that doubles, up to a second */
        begin_waiting(record);
    } else {
        record->has_ended = true;
        record->ended = now;
        record->error = call->error;
        log_event("job", json_pack("{ss ss ss sf}", "job", record->id, "method", record->method->name, "code",
                                   status_name(call->error.code), "compute_ms", round(call->usage.compute_ms)));
        end_waits(record, true);
    }
    launch_what_can_run();
    lock_drop(&records_lock);
    if (is_deleted) {
        disk_unreserve(record->reserved_disk_bytes);
        job_files_remove(record);
        host_free(record);
    }
}

static void interrupt(Record *record)
{
    record->is_canceled = true;
    if (record->call)
        call_interrupt(record->call, INTERRUPTED_BY_CANCEL);
    if (record->is_background)
        disk_touch(job_file(record, "canceled").text);
}

Status job_cancel(const char *id, json_t **description)
{
    Record *record;
    lock_take(&records_lock);
    Status status = record_find(id, &record);
    if (status == STATUS_OK && !record->has_ended)
        interrupt(record);
    if (status == STATUS_OK)
        *description = record_describe(record);
    launch_what_can_run();
    lock_drop(&records_lock);
    scheduler_review();
    return status;
}

Status job_delete(const char *id)
{
    Record *record, copy = {0};
    lock_take(&records_lock);
    Status status = record_find(id, &record);
    if (status == STATUS_OK) {
        if (!record->has_ended)
            interrupt(record);
        copy = *record;
        if (record->is_background) {
            name_index_remove(&records, record);
            record->is_deleted = true; /* if it has yet to end, background_conclude removes it */
            end_waits(record, true);
            launch_what_can_run();
        } else {
            record_forget_foreground(record);
        }
    }
    lock_drop(&records_lock);
    if (copy.is_background && copy.has_ended) {
        job_files_remove(&copy);
        host_free(record);
    } else if (copy.is_background) {
        job_files_disown(&copy);
    }
    return status;
}

void background_review(void)
{
    lock_take(&records_lock);
    launch_what_can_run();
    Record *record;
    TAILQ_FOREACH (record, &waiting, in_line)
        end_waits(record, stopped);
    TAILQ_FOREACH (record, &running, in_line)
        end_waits(record, stopped);
    lock_drop(&records_lock);
}

void background_stop(void)
{
    lock_take(&records_lock);
    stopped = true;
    lock_drop(&records_lock);
    records_interrupt(true, INTERRUPTED_BY_SHUTDOWN);
    background_review();
}

static bool find_expired(int *place, char *id)
{
    double oldest_kept = unix_seconds() - KEPT_SECONDS;
    bool found = false;
    lock_take(&records_lock);
    for (*place = min_i(*place, records.count); !found && *place > 0;) {
        const Record *record = records.items[--*place];
        found = record->is_background && record->has_ended && record->ended < oldest_kept;
        if (found)
            memcpy(id, record->id, JOB_ID_LIMIT);
    }
    lock_drop(&records_lock);
    return found;
}

void background_expire(void)
{
    char id[JOB_ID_LIMIT];
    for (int place = INT32_MAX; find_expired(&place, id);)
        job_delete(id);
}

static void resume(Record *record)
{
    if (!record->has_ended && disk_exists(job_file(record, "guilty").text)) {
        error_record(STATUS_INTERNAL,
                     "this job brought the device or the daemon down, and did so again when it ran alone");
        record->error = *error_last();
        record->has_ended = true;
        record->ended = unix_seconds();
        job_files_write_outcome(record, &record->error, &record->kept, record->ended);
    }
    if (record->has_ended || disk_reserve(record->reserved_disk_bytes) != STATUS_OK)
        record->reserved_disk_bytes = 0;
    if (!record->has_ended)
        begin_waiting(record);
    else if (record->kept.text[0])
        store_recall_kept(record->folder.text, record->kept.text);
}

static void recall(void *context, const char *name, size_t bytes)
{
    Record *record;
    if (host_alloc_zeroed(sizeof *record, &record) != STATUS_OK)
        return;
    Status status = job_files_read_record(name, record);
    if (status == STATUS_OK && name_index_add(&records, record) == STATUS_OK) {
        resume(record);
        return;
    }
    if (status == STATUS_NOT_FOUND)
        disk_remove(record->folder.text);
    else
        log_event("unreadable_job", error_to_json(error_last()));
    host_free(record);
}

void background_open(void)
{
    lock_take(&records_lock);
    disk_list("jobs", recall, NULL);
    lock_drop(&records_lock);
}
