#include "daemon/jobs/waiters.h"

#include "daemon/jobs/job_files.h"
#include "daemon/system/config.h"

static int waiter_count; /* under records_lock */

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
    call_set_holding_memory(call, true);
    call_finish(call, answer_waiter(call));
}

void waiters_end(Record *record, bool all)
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

void waiters_add(Call *call)
{
    Record *record;
    lock_take(&records_lock);
    bool waits = record_find(call->awaited_job, &record) == STATUS_OK && record->is_background && !record->has_ended &&
                 (size_t)waiter_count < (config.max_connections + 1) / 2;
    if (waits) {
        TAILQ_INSERT_TAIL(&record->waiters, call, in_line);
        waiter_count++;
        call_set_holding_memory(call, false);
    }
    lock_drop(&records_lock);
    if (!waits)
        finish_waiter(call);
}
