#include "daemon/jobs/accept.h"

#include "common/clock.h"
#include "daemon/jobs/background.h"
#include "daemon/jobs/job_files.h"
#include "daemon/system/config.h"
#include "protocol/formats/formats.h"

enum { REPORT_BYTES = 16 << 10 };

static pthread_cond_t writing_ended = PTHREAD_COND_INITIALIZER;

static Status reply_accepted(Call *call, const char *id)
{
    return reply_json(&call->reply, 202, json_pack("{ss}", "job", id));
}

/* Under the lock. */
static const Record *find_once_written(const char *id)
{
    const Record *record;
    while ((record = name_index_find(&records, id)) && record->is_being_written)
        lock_wait(&records_lock, &writing_ended);
    return record;
}

static Status claim(Record *record, bool *is_repeat)
{
    Record *same = NULL;
    lock_take(&records_lock);
    bool is_full = !find_once_written(record->id) && (size_t)background_waiting_count() >= config.max_queue;
    Status status = is_full ? FAIL(STATUS_UNAVAILABLE, "the queue is full: %zu jobs wait (--max-queue); try again",
                                   config.max_queue)
                            : record_claim(record, &same);
    lock_drop(&records_lock);
    *is_repeat = same != NULL;
    return status;
}

static size_t result_disk_bytes(const Job *job)
{
    size_t bytes = min_size(job->plan.result_bytes, SIZE_MAX / 32);
    for (int i = 0; i < job->request.object_count && job_wants_whole_object(job); i++)
        bytes += object_bytes(job->request.objects[i]);
    return bytes * formats_growth(job->request.options.format) + REPORT_BYTES;
}

static Status write_job(Record *record, Call *call)
{
    size_t result_bytes = result_disk_bytes(&call->job);
    TRY(disk_reserve(result_bytes));
    record->reserved_disk_bytes = result_bytes;
    record->accepted = unix_seconds();
    record->deadline = record->accepted + (call->deadline_ms - clock_ms()) / 1e3;
    memcpy(record->content_type, call->content_type, sizeof record->content_type);
    TRY(reply_accepted(call, record->id)); /* first, since nothing may fail once the job is on disk */
    return job_files_write_request(record, call);
}

Status accept_job(Call *call)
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
    pthread_cond_broadcast(&writing_ended);
    if (status == STATUS_OK) {
        background_add(record);
    } else {
        name_index_remove(&records, record);
        host_free(record);
    }
    lock_drop(&records_lock);
    return status;
}

Status accept_if_repeat(Call *call)
{
    Error error = *error_last();
    Record *record;
    TRY(record_new(call, &record));
    lock_take(&records_lock);
    const Record *present = find_once_written(record->id);
    bool is_repeat = present && strcmp(present->request.text, record->request.text) == 0;
    lock_drop(&records_lock);
    Status status = is_repeat ? reply_accepted(call, record->id) : error_raise(&error);
    host_free(record);
    return status;
}
