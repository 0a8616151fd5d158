#include "daemon/calls/parts.h"

#include "daemon/calls/answer.h"
#include "daemon/jobs/scheduler.h"
#include "protocol/object_message.h"
#include "protocol/safetensors.h"

void parts_begin(Call *call)
{
    Job *job = &call->job;
    const Parts *parts = &job->request.options.parts;
    job->rows = (Rows){0, parts->group.given ? min_i64(parts->size, job->plan.rows) : job->plan.rows, 0};
}

static Status push(Call *call, const Message *message)
{
    Pieces *pieces = &call->parts[call->parts_made % COUNT_OF(call->parts)];
    Status status = safetensors_encode(message, 0, pieces);
    if (status != STATUS_OK)
        pieces_release(pieces);
    else
        call->parts_made++;
    return status;
}

static Status push_result(Call *call, Message *message)
{
    TRY(object_fetch(call->result));
    TRY(message_init(message));
    json_t *result = json_object();
    TRY(message_set(message, "result", result));
    TRY(object_to_message(call->result, message, result));
    TRY(message_set(message, "offset", json_integer(call->job.rows.first)));
    return push(call, message);
}

Status parts_send(Call *call, bool *more)
{
    Message message = {0};
    Status status = push_result(call, &message);
    message_release(&message);
    object_release(call->result);
    call->result = NULL;
    TRY(status);
    call_wake_client(call);

    Job *job = &call->job;
    const Parts *parts = &job->request.options.parts;
    *more = job->rows.first + job->rows.count < job->plan.rows;
    int64_t first = job->rows.first + job->rows.count - parts->overlap;
    job->rows = (Rows){first, min_i64(parts->size, job->plan.rows - first), parts->overlap};
    return STATUS_OK;
}

/* An error's own members stand at the top, as in any error, and under `error`, which tells it from a summary. */
static json_t *error_message(const Error *error)
{
    json_t *json = error_to_json(error);
    json_object_set_new(json, "error", error_to_json(error));
    return json;
}

void parts_finish(Call *call)
{
    HostPolicy policy = host_set_policy(HOST_OVERDRAW);
    json_forget_overdraft(); /* an earlier overdraft must not cost the stream its last message */
    Message message = {.json = call->error.code == STATUS_OK ? json_object() : error_message(&call->error)};
    if (call->error.code == STATUS_OK)
        answer_add_report(call, message.json);
    push(call, &message);
    message_release(&message);
    host_set_policy(policy);
    call->reply.code = call->error.code;
    call->has_last_part = true;
}

Status parts_reply_error(Reply *reply, const Error *error)
{
    reply->code = error->code;
    Message message = {.json = error_message(error)};
    Status status = reply_message(reply, status_http_code(reply->code), &message, true);
    message_release(&message);
    return status;
}

bool parts_are_waiting(const Call *call)
{
    return call->parts_made - call->parts_taken >= CALL_MOST_WAITING_PARTS;
}

const Pieces *parts_peek(const Call *call)
{
    return call->parts_taken < call->parts_made ? &call->parts[call->parts_taken % COUNT_OF(call->parts)] : NULL;
}

void parts_pop(Call *call)
{
    pieces_release(&call->parts[call->parts_taken % COUNT_OF(call->parts)]);
    call->parts_taken++;
    scheduler_review();
}
