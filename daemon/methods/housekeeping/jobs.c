#include "daemon/jobs/background.h"
#include "protocol/methods/housekeeping.h"

static Status job_status_serve(Call *call, const JobRequest *request)
{
    Record *record;
    lock_take(&records_lock);
    Status status = record_find(request->job, &record);
    if (status == STATUS_OK)
        call->result_json = record_describe(record);
    lock_drop(&records_lock);
    return status;
}
SERVING_HANDLER(job_status, JobRequest, true);

static Status job_result_serve(Call *call, const JobRequest *request)
{
    if (!isnan(request->timeout))
        call->deadline_ms = call->began_ms + 1e3 * request->timeout;
    call->awaited_job = request->job;
    call->is_deferred = true;
    return STATUS_OK;
}
SERVING_HANDLER(job_result, JobRequest, false);

static Status job_cancel_serve(Call *call, const JobRequest *request)
{
    return job_cancel(request->job, &call->result_json);
}
SERVING_HANDLER(job_cancel, JobRequest, true);

static Status job_delete_serve(Call *call, const JobRequest *request)
{
    return job_delete(request->job);
}
SERVING_HANDLER(job_delete, JobRequest, false);

static Status job_list_serve(Call *call, const PageRequest *request)
{
    call->result_json = json_object();
    lock_take(&records_lock);
    name_index_page(&records, request->page_token, (int)request->page_size, record_describe, "jobs", call->result_json);
    lock_drop(&records_lock);
    return STATUS_OK;
}
SERVING_HANDLER(job_list, PageRequest, false);
