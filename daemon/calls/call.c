#include "daemon/calls/call.h"

#include "common/clock.h"
#include "daemon/calls/answer.h"
#include "daemon/calls/parts.h"
#include "daemon/jobs/accept.h"
#include "daemon/jobs/background.h"
#include "daemon/jobs/scheduler.h"
#include "daemon/jobs/waiters.h"
#include "daemon/system/config.h"
#include "protocol/formats/formats.h"
#include "protocol/json_text.h"
#include "protocol/multipart.h"
#include "protocol/safetensors.h"

#include <strings.h>

/* Up to these sizes, work is not worth handing to a slower thread. */
enum { LOOP_BODY_BYTES = 4 << 10, LIGHT_BODY_BYTES = 256 << 10, LANE_RESULT_BYTES = 16 << 10 };

static atomic_int in_flight, holding_memory;

int calls_in_flight(void)
{
    return in_flight;
}

int calls_holding_memory(void)
{
    return holding_memory;
}

void call_set_holding_memory(Call *call, bool holds)
{
    holding_memory += holds - call->holds_memory;
    call->holds_memory = holds;
}

static void tell_client(void *owner)
{
    Call *call = owner;
    call->wake_is_posted = false;
    if (call->on_update)
        call->on_update(call->client);
    call_release(call);
}

Status call_new(const Method *method, Call **made)
{
    Call *call;
    TRY(host_alloc_zeroed(sizeof *call, &call));
    call->method = method;
    call->handler = handler_of(method);
    call->references = 1;
    call->wake = (Work){tell_client, call};
    call->began_ms = clock_ms();
    call->deadline_ms = INFINITY;
    call_set_holding_memory(call, !call->handler->never_queues);
    in_flight++;
    *made = call;
    return STATUS_OK;
}

Call *call_retain(Call *call)
{
    call->references++;
    return call;
}

/* Everything but the reply, which may take the client long to read. */
static void release_work(Call *call)
{
    object_release(call->result);
    json_decref(call->result_json);
    json_decref(call->job.summary);
    arena_release(&call->job.arena);
    request_release(&call->job.request);
    message_release(&call->message);
    buffer_release(call->body);
    call->result = NULL;
    call->result_json = call->job.summary = NULL;
    call->body = NULL;
}

void call_release(Call *call)
{
    if (!call || --call->references > 0)
        return;
    release_work(call);
    reply_release(&call->reply);
    for (int i = 0; i < COUNT_OF(call->parts); i++)
        pieces_release(&call->parts[i]);
    call_set_holding_memory(call, false);
    host_free(call);
    in_flight--;
}

void call_wake_client(Call *call)
{
    if (!atomic_exchange(&call->wake_is_posted, true))
        threads_post(ON_LOOP, &call_retain(call)->wake);
}

void call_interrupt(Call *call, Interruption why)
{
    atomic_compare_exchange_strong(&call->interruption, &(int){NOT_INTERRUPTED}, why);
}

Status call_check(const Call *call)
{
    switch (atomic_load(&call->interruption)) {
    case INTERRUPTED_BY_CANCEL:
        return FAIL(STATUS_CANCELED, "the job was canceled");
    case INTERRUPTED_BY_HANG_UP:
        return FAIL(STATUS_CANCELED, "the client hung up");
    case INTERRUPTED_BY_SHUTDOWN:
        return FAIL(STATUS_UNAVAILABLE, "the daemon is stopping; try again");
    default:
        if (call->interruption == INTERRUPTED_BY_DEADLINE || clock_ms() > call->deadline_ms)
            return FAIL(STATUS_DEADLINE_EXCEEDED, "the call's `timeout` has passed");
        return STATUS_OK;
    }
}

void call_finish(Call *call, Status status)
{
    if (status != STATUS_OK) {
        Status starved = json_check_memory(); /* which explains any other failure */
        call->error = *error_last();
        call->error.code = starved != STATUS_OK ? starved : status;
    }
    if (call->runs_background_job) {
        background_conclude(call);
    } else {
        if (call->parts_made > 0)
            parts_finish(call);
        else
            answer_reply(call);
        if (call->record)
            record_end_foreground(call->record, &call->error);
    }
    release_work(call);
    call_set_holding_memory(call, call->parts_made > 0 || call->reply.body.size > LIGHT_BODY_BYTES);
    call->has_reply = true;
    if (!call->runs_background_job)
        call_wake_client(call);
    call_release(call);
}

static void finish_run(void *owner)
{
    Call *call = owner;
    call_finish(call, error_raise(&call->error));
}

void call_end_run(Call *call, Status status)
{
    if (status == STATUS_OK && call->job.request.options.parts.group.given) {
        bool more;
        status = parts_send(call, &more);
        if (status == STATUS_OK && more) {
            scheduler_requeue(call);
            return;
        }
    }
    const CallOptions *options = &call->job.request.options;
    bool is_quick =
        status != STATUS_OK || !call->result || options->keep ||
        (!options->format && (call->accepts_safetensors || object_bytes(call->result) <= LANE_RESULT_BYTES));
    if (is_quick && !call->runs_background_job) {
        call_finish(call, status);
        return;
    }
    if (status != STATUS_OK)
        call->error = *error_last();
    call->work = (Work){finish_run, call};
    threads_post(ON_HEAVY_POOL, &call->work);
}

static bool has_media_type(const char *content_type, const char *media_type)
{
    return strncasecmp(content_type, media_type, strlen(media_type)) == 0;
}

bool content_type_is_json(const char *content_type)
{
    return !has_media_type(content_type, SAFETENSORS_MEDIA_TYPE) &&
           !has_media_type(content_type, "multipart/form-data");
}

static Status decode(Call *call)
{
    if (content_type_is_json(call->content_type))
        return json_text_decode(call->body, &call->message);
    if (has_media_type(call->content_type, SAFETENSORS_MEDIA_TYPE))
        return safetensors_decode(call->body, config.max_json, &call->message);
    return multipart_decode(call->body, call->content_type, config.max_json, &call->message);
}

static Status find_handle(void *context, const char *handle, Object **object)
{
    Call *call = context;
    if (call->handle_count == CALL_MOST_HANDLES)
        return INVALID("a call takes at most %d handles", CALL_MOST_HANDLES);
    Status status = store_find(handle, object);
    if (status != STATUS_OK && call->runs_background_job)
        status = store_read_copy(call->record->folder.text, handle, object);
    TRY(status);
    call->handles[call->handle_count].handle = handle;
    call->handles[call->handle_count++].object = *object;
    return STATUS_OK;
}

static Status check_fits(const Job *job)
{
    if (job->plan.min_bytes > the_device.budget)
        return FAIL(STATUS_RESOURCE_EXHAUSTED,
                    "this needs at least %s of device memory (%zu bytes), and --device-memory is %s; "
                    "raise it, or use a smaller input",
                    size_text(job->plan.min_bytes).text, job->plan.min_bytes, size_text(the_device.budget).text);
    const CallOptions *options = &job->request.options;
    bool may_stay_on_device = options->keep && job->plan.result_bytes <= the_device.budget;
    if (job->plan.result_bytes > host_limit() && !options->parts.group.given && !may_stay_on_device)
        return FAIL(
            STATUS_RESOURCE_EXHAUSTED, "the result would take %s, more than the %s that --host-memory leaves; %s",
            size_text(job->plan.result_bytes).text, size_text(host_limit()).text,
            job->request.method->has_parts ? "ask for fewer sites (a coarser spacing), or stream it with `parts`"
                                           : "ask for less, or raise it");
    return STATUS_OK;
}

static Status plan(Call *call)
{
    Job *job = &call->job;
    const Format *format;
    if (job->request.options.format)
        TRY(formats_find_writer(job->request.options.format, &format));
    for (int i = 0; i < job->request.object_count && call->handler->inputs == INPUTS_ON_HOST; i++)
        TRY(object_fetch(job->request.objects[i]));
    TRY(call->handler->plan(job, job->request.fields));
    job->plan.full_bytes = max_size(job->plan.full_bytes, job->plan.min_bytes);
    return json_check_memory();
}

static void report_estimate(Call *call)
{
    const Plan *plan = &call->job.plan;
    json_object_update_new(call->job.summary,
                           json_pack("{sI sI sI}", "min_device_bytes", (json_int_t)min_size(plan->min_bytes, INT64_MAX),
                                     "full_device_bytes", (json_int_t)min_size(plan->full_bytes, INT64_MAX),
                                     "result_bytes", (json_int_t)min_size(plan->result_bytes, INT64_MAX)));
}

/* `*handed_on` means that another thread may have the call by now. */
static Status prepare(Call *call, bool *handed_on)
{
    Job *job = &call->job;
    const CallOptions *options = &job->request.options;
    TRY(call_check(call));
    TRY(decode(call));
    Status parsing =
        request_parse(call->method, &call->message, &(Resolver){call, find_handle, formats_read}, &job->request);
    if (parsing == STATUS_NOT_FOUND && options->background && options->job && !call->runs_background_job)
        return accept_if_repeat(call);
    TRY(parsing);
    job->summary = json_object();
    TRY(json_check_memory());
    if (!call->method->computes) {
        TRY(call->handler->serve(call, job->request.fields));
        *handed_on = call->is_deferred;
        return call->is_deferred ? STATUS_OK : json_check_memory();
    }

    if (!call->runs_background_job && !isnan(options->timeout))
        call->deadline_ms = call->began_ms + 1e3 * options->timeout;
    TRY(plan(call));
    if (options->estimate) {
        report_estimate(call);
        return STATUS_OK;
    }
    TRY(check_fits(job));
    call->format = options->format;
    if (options->background && !call->runs_background_job)
        return accept_job(call);
    if (!call->runs_background_job)
        TRY(record_begin_foreground(call));
    TRY(scheduler_submit(call));
    *handed_on = true;
    return STATUS_OK;
}

void call_prepare(Call *call)
{
    bool handed_on = false;
    json_forget_overdraft();
    call_retain(call);
    Status status = prepare(call, &handed_on);
    if (!handed_on)
        call_finish(call, status);
    else if (!call->method->computes)
        waiters_add(call);
    call_release(call);
}

static void prepare_posted(void *call)
{
    call_prepare(call);
}

void call_start(Call *call)
{
    call->work = (Work){prepare_posted, call_retain(call)};
    if (call->handler->never_queues && call->body->size <= LOOP_BODY_BYTES)
        call_prepare(call);
    else
        threads_post(call->method->computes && call->body->size <= LIGHT_BODY_BYTES ? ON_LIGHT_POOL : ON_HEAVY_POOL,
                     &call->work);
}
