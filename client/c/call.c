/* A call from end to end: progress, parts and retries. */
#include "client/c/transport.h"
#include "common/clock.h"
#include "protocol/methods/all.h"
#include "protocol/safetensors.h"
#include "protocol/text.h"

#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_PAUSE_MS 100.0
#define LONGEST_PAUSE_MS 4000.0

/* A request that may itself be what brings the daemon down is not repeated for long. */
enum { MOST_LOST_CONNECTIONS = 3, PAUSE_STEP_MS = 50 };

typedef struct {
    geomd_client *client;
    geomd_request *request;
    const char *job; /* whose progress to ask for */
    double deadline_ms;
    size_t part_bytes; /* of the part that is arriving, once known */
    bool has_given_part;
    geomd_answer *last_part;
    Body gapped; /* if the request has something to hand over */
    bool has_handed_over;
} Call;

static Status raise_json_error(const json_t *json)
{
    Error error;
    error_from_json(json, &error);
    return error_raise(&error);
}

static Status read_response(Transfer *transfer, geomd_answer **answer)
{
    Buffer *content;
    if (transfer->summary_bytes && transfer->summary_bytes <= transfer->received.size) {
        transfer->received.size -= transfer->summary_bytes;
        transfer->summary.size = 0;
        writer_bytes(&transfer->summary, transfer->received.data + transfer->received.size, transfer->summary_bytes);
        writer_bytes(&transfer->summary, "", 1);
    }
    TRY(transfer->summary.status);
    TRY(writer_finish(&transfer->received, &content));
    Status status = answer_decode(content, transfer->is_safetensors, (const char *)transfer->summary.data, answer);
    if (status == STATUS_OK) {
        memcpy((*answer)->file_name, transfer->file_name, sizeof transfer->file_name);
        (*answer)->was_written = transfer->was_written;
    }
    if (transfer->http_code < 300)
        return status;
    if (status != STATUS_OK) { /* from a proxy, say */
        status = transfer->http_code >= 502 && transfer->http_code <= 504 ? STATUS_UNAVAILABLE : STATUS_INTERNAL;
        return FAIL(status, "the server answered HTTP %ld, and not as geomd does", transfer->http_code);
    }
    status = raise_json_error((*answer)->message.json);
    geomd_answer_free(*answer);
    *answer = NULL;
    return status;
}

static Status exchange_once(geomd_client *client, Transfer *transfer, geomd_answer **answer)
{
    Status status = transport_run(client, transfer);
    if (status == STATUS_OK)
        status = read_response(transfer, answer);
    transfer_release(transfer);
    return status;
}

geomd_code geomd_status(geomd_client *client, geomd_answer **answer)
{
    *answer = NULL;
    Status status = exchange_once(client, &(Transfer){.path = "/v1/status"}, answer);
    if (status == STATUS_OK)
        client_learn_reach(client, (*answer)->message.json);
    return (geomd_code)status;
}

static Status tell_progress(const Call *call, double fraction, const char *stage)
{
    const geomd_request *request = call->request;
    bool stops = request->on_progress && request->on_progress(request->progress_context, fraction, stage);
    return stops ? FAIL(STATUS_CANCELED, "the call was canceled") : STATUS_OK;
}

static Status report_progress(void *context)
{
    Call *call = context;
    geomd_request *query = geomd_request_new("job_status");
    geomd_answer *answer = NULL;
    Body body = {0};
    double fraction = 0;
    const char *stage = "sending";
    if (call->job && geomd_set_string(query, "job", call->job) == GEOMD_OK &&
        body_encode(query, query->message.json, &body) == STATUS_OK &&
        exchange_once(call->client, &(Transfer){.path = "/v1/job_status", .body = &body}, &answer) == STATUS_OK) {
        geomd_get_number(answer, "result.progress", &fraction);
        geomd_get_string(answer, "result.stage", &stage);
    }
    Status status = tell_progress(call, fraction, stage);
    body_release(&body);
    geomd_answer_free(answer);
    geomd_request_free(query);
    return status;
}

/* The daemon starts the `timeout` anew for each attempt, so a later one is ended here. */
static Status watch_retry(void *context)
{
    const Call *call = context;
    if (clock_ms() > call->deadline_ms)
        return FAIL(STATUS_DEADLINE_EXCEEDED, "the call's `timeout` has passed");
    return call->request->on_progress ? report_progress(context) : STATUS_OK;
}

static Status take_part(Call *call, Writer *received)
{
    Writer rest = {0};
    writer_bytes(&rest, received->data + call->part_bytes, received->size - call->part_bytes);
    received->size = call->part_bytes;
    call->part_bytes = 0;
    Buffer *content;
    Status status = writer_finish(received, &content);
    *received = rest;
    TRY(status);
    geomd_answer *part;
    TRY(answer_decode(content, true, NULL, &part));
    if (!json_object_get(part->message.json, "offset")) {
        geomd_answer_free(call->last_part);
        call->last_part = part;
        return STATUS_OK;
    }
    call->has_given_part = true;
    bool stops = call->request->on_part(call->request->part_context, part);
    geomd_answer_free(part);
    return stops ? FAIL(STATUS_CANCELED, "the call was canceled") : STATUS_OK;
}

static Status take_parts(void *context, Writer *received)
{
    Call *call = context;
    for (;;) {
        if (!call->part_bytes)
            TRY(safetensors_measure(received->data, received->size, &call->part_bytes));
        if (!call->part_bytes || received->size < call->part_bytes)
            break;
        TRY(take_part(call, received));
    }
    if (call->part_bytes)
        writer_grow(received, call->part_bytes - received->size);
    return received->status;
}

static Status exchange_parts(Call *call, Transfer *transfer, geomd_answer **answer)
{
    transfer->on_data = take_parts;
    call->part_bytes = 0;
    Status status = transport_run(call->client, transfer);
    const json_t *error = call->last_part ? json_object_get(call->last_part->message.json, "error") : NULL;
    if (status == STATUS_OK && transfer->http_code != 200)
        status = read_response(transfer, answer);
    else if (status == STATUS_OK && (error || !call->last_part))
        status = error ? raise_json_error(error) : FAIL(STATUS_UNAVAILABLE, "the stream of parts was cut off");
    else if (status == STATUS_OK)
        *answer = call->last_part;
    if (*answer != call->last_part)
        geomd_answer_free(call->last_part);
    call->last_part = NULL;
    transfer_release(transfer);
    return status;
}

/* Somewhere in the pause's second half, so that clients that failed together do not return together. */
static Status pause_before_retry(const Call *call, int attempt)
{
    double pause = fmin(ldexp(FIRST_PAUSE_MS, attempt), LONGEST_PAUSE_MS);
    double until = clock_ms() + pause * (0.5 + fmod(clock_ms() * 1e3, 64) / 128);
    Error cause = *error_last();
    if (until > call->deadline_ms)
        return FAIL(STATUS_DEADLINE_EXCEEDED, "the call's `timeout` passes before it can be tried again: %s",
                    cause.message);
    for (double now; (now = clock_ms()) < until;) {
        TRY(tell_progress(call, 0, "waiting for the daemon"));
        usleep((useconds_t)(1e3 * fmin(until - now, PAUSE_STEP_MS)));
    }
    return STATUS_OK;
}

static bool can_hand_over(geomd_client *client)
{
    geomd_answer *status = NULL;
    if (client_reach(client) == REACH_UNKNOWN)
        geomd_status(client, &status);
    geomd_answer_free(status);
    return client_reach(client) == REACH_HANDOVER;
}

/* Only if it is not: ext4 flushes a file that has been truncated when it is closed, which takes longer than writing it.
 */
static bool make_empty(int descriptor)
{
    struct stat facts;
    return fstat(descriptor, &facts) == 0 && (facts.st_size == 0 || ftruncate(descriptor, 0) == 0);
}

/* With a handover if that reaches the daemon, and otherwise as bytes. Descriptors go only once: a call that was lost
 * may still write to its output, or empty it. */
static Status attempt_call(Call *call, Transfer *transfer, bool has_parts, geomd_answer **answer)
{
    const Body *gapped = &call->gapped;
    if (gapped->handover && !call->has_handed_over && can_hand_over(call->client)) {
        for (int i = 0; i < gapped->offer_count; i++)
            if (!gapped->offers[i].content && !make_empty(gapped->offers[i].descriptor))
                return INVALID("an output that was offered is not open for writing");
        Transfer handed = *transfer;
        handed.body = gapped;
        Status status =
            has_parts ? exchange_parts(call, &handed, answer) : exchange_once(call->client, &handed, answer);
        call->has_handed_over = handed.was_prompted;
        bool needs_proxy = status == STATUS_UNAUTHENTICATED || status == STATUS_PERMISSION_DENIED;
        if (!handed.was_refused && !needs_proxy &&
            !(status == STATUS_UNIMPLEMENTED && strcmp(error_last()->field, HANDOVER_FIELD) == 0)) {
            *transfer = handed;
            return status;
        }
        client_forget_reach(call->client);
    }
    return has_parts ? exchange_parts(call, transfer, answer) : exchange_once(call->client, transfer, answer);
}

static Status send_with_retries(Call *call, const json_t *json, const Body *body, geomd_answer **answer)
{
    char path[96];
    snprintf(path, sizeof path, "/v1/%s", call->request->method);
    const json_t *timeout = json_object_get(json, "timeout");
    call->deadline_ms = json_is_number(timeout) ? clock_ms() + 1e3 * json_number_value(timeout) : INFINITY;
    bool has_parts = json_is_object(json_object_get(json, "parts"));
    if (has_parts && !call->request->on_part)
        return INVALID_FIELD("parts", "parts: needs a callback; see geomd_on_part");

    for (int attempt = 0, lost = 0;; attempt++) {
        Transfer transfer = {path, body, call, call->request->on_progress ? report_progress : NULL, .job = call->job};
        if (attempt > 0)
            transfer.on_tick = watch_retry;
        Status status = attempt_call(call, &transfer, has_parts, answer);
        lost += !transfer.was_refused && transfer.http_code != 503;
        bool was_never_there = transfer.was_refused && attempt == 0 && !client_has_connected(call->client);
        if (status != STATUS_UNAVAILABLE || attempt >= client_retries(call->client) || call->has_given_part ||
            was_never_there || lost == MOST_LOST_CONNECTIONS)
            return status;
        TRY(pause_before_retry(call, attempt));
    }
}

/* An id lets progress be asked for, and keeps a background job that is sent again from running twice. */
static json_t *with_job_id(const geomd_request *request)
{
    const Method *method;
    json_t *json = request->message.json;
    bool wants_id = request->on_progress || json_is_true(json_object_get(json, "background"));
    if (!wants_id || json_object_get(json, "job") || method_find(request->method, &method) != STATUS_OK ||
        !method->computes)
        return json_incref(json);
    json = json_copy(json);
    json_object_set_new(json, "job", json_sprintf("job-%s", random_text().text));
    return json;
}

static Status make_call(geomd_client *client, geomd_request *request, geomd_answer **answer)
{
    if (!client || !request)
        return INVALID("a call needs a client and a request");
    if (request->failure.code != STATUS_OK)
        return error_raise(&request->failure);
    json_t *json = with_job_id(request);
    Call call = {client, request, json_string_value(json_object_get(json, "job"))};
    Body body = {0};
    Status status = json ? body_encode(request, json, &body)
                         : FAIL(STATUS_RESOURCE_EXHAUSTED, "there is no memory for the request");
    if (status == STATUS_OK && request->offer_count)
        status = body_with_gaps(request, &body, &call.gapped);
    if (status == STATUS_OK)
        status = send_with_retries(&call, json, &body, answer);
    body_release(&body);
    body_release(&call.gapped);
    json_decref(json);
    return status;
}

geomd_code geomd_call(geomd_client *client, geomd_request *request, geomd_answer **answer)
{
    *answer = NULL;
    return (geomd_code)make_call(client, request, answer);
}
