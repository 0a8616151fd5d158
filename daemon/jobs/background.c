#include "daemon/jobs/background.h"

#include "common/clock.h"
#include "daemon/jobs/job_files.h"
#include "daemon/jobs/scheduler.h"
#include "daemon/jobs/waiters.h"
#include "daemon/system/log.h"

#include <stdio.h>

enum { SLOTS = 3, KEPT_SECONDS = 24 * 3600 };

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
static atomic_int waiting_count;
static bool stopped;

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
    return waiting_count;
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

void background_add(Record *record)
{
    begin_waiting(record);
    launch_what_can_run();
}

void background_blame(void)
{
    bool alone = scheduler_running_count() <= 1;
    for (const Slot *slot = slots; slot < slots + SLOTS; slot++)
        if (slot->taken)
            disk_touch(slot->is_suspect && alone ? slot->guilty_mark.text : slot->suspect_mark.text);
}

static void end_on_disk(const Record *record, Call *call, Handle *kept, double ended)
{
    if (call->error.code == STATUS_OK && job_files_write_answer(record, call, kept) != STATUS_OK)
        call->error = *error_last();
    if (call->error.code == STATUS_UNAVAILABLE)
        return;
    HostPolicy policy = host_set_policy(HOST_OVERDRAW);
    json_forget_overdraft();
    if (job_files_write_outcome(record, &call->error, kept, ended) != STATUS_OK && call->error.code == STATUS_OK)
        call->error = *error_last();
    host_set_policy(policy);
}

void background_conclude(Call *call)
{
    Record *record = call->record;
    Handle kept = {""};
    double now = unix_seconds();
    size_t reserved = record->reserved_disk_bytes;
    disk_draw_on(&reserved);
    end_on_disk(record, call, &kept, now);
    disk_draw_on(NULL);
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
        record->reserved_disk_bytes = reserved;
        begin_waiting(record);
    } else {
        disk_unreserve(reserved);
        record->has_ended = true;
        record->ended = now;
        record->error = call->error;
        log_event("job", json_pack("{ss ss ss sf}", "job", record->id, "method", record->method->name, "code",
                                   status_name(call->error.code), "compute_ms", round(call->usage.compute_ms)));
        waiters_end(record, true);
    }
    launch_what_can_run();
    lock_drop(&records_lock);
    if (is_deleted) {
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
            waiters_end(record, true);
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
        waiters_end(record, stopped);
    TAILQ_FOREACH (record, &running, in_line)
        waiters_end(record, stopped);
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
