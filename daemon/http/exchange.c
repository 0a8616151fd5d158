#include "daemon/http/exchange.h"

#include "common/clock.h"
#include "daemon/http/monitoring.h"
#include "daemon/http/pages.h"
#include "daemon/http/prompt.h"
#include "protocol/methods/all.h"
#include "protocol/safetensors.h"

#include <stdio.h>
#include <stdlib.h>

#define METHOD_PREFIX "/v1/"

#define SHARED_REQUEST_HEADERS "Authorization, Content-Type, Accept, X-Request-Id, Geomd-Job, Geomd-Summary"
#define SHARED_RESPONSE_HEADERS "Content-Disposition, Retry-After, X-Request-Id, Geomd-Summary, Geomd-Summary-Bytes"

enum { STREAM_BLOCK_BYTES = 128 << 10, STREAM_PATIENCE = 20, SMALL_BODY_BYTES = 4 << 10, REQUEST_ID_LIMIT = 129 };

struct Exchange {
    Connection *connection;
    double began_ms;
    char request_id[REQUEST_ID_LIMIT];
    Space *space;
    const Method *method; /* NULL for a page */
    Call *call;
    Reply own_reply;   /* a page, or a refusal; it goes before the call's */
    const Reply *sent; /* NULL until a response is queued, and for a stream that its call ends */
    Prompt *prompt;    /* while the descriptors of a handover are awaited */
    bool has_prompted, has_whole_body, is_preflight, is_abandoned, is_streaming;
    int piece; /* how far the oldest part has been sent */
    size_t piece_offset, received_bytes, sent_bytes;
};

static const char *header(const Exchange *exchange, const char *name)
{
    return connection_header(exchange->connection, name);
}

static void on_update(void *client)
{
    Exchange *exchange = client;
    if (exchange->call->is_cut_off)
        connection_drop(exchange->connection);
    connection_resume(exchange->connection);
}

static void stop_prompting(Exchange *exchange)
{
    prompt_end(exchange->prompt);
    exchange->prompt = NULL;
}

void exchange_hang_up(Exchange *exchange)
{
    stop_prompting(exchange);
    exchange->is_abandoned = true;
    connection_resume(exchange->connection);
}

void exchange_give_up(Exchange *exchange)
{
    stop_prompting(exchange);
    if (!exchange->call->is_done) {
        ticket_interrupt(&exchange->call->ticket, INTERRUPTED_BY_SHUTDOWN);
        queue_check_ready();
        if (exchange->is_streaming) /* a stream is only ever suspended between messages */
            exchange->is_abandoned = reply_last_part(&exchange->own_reply, error_last()) != STATUS_OK;
        else
            reply_error(&exchange->own_reply, error_last());
    }
    connection_resume(exchange->connection);
}

static void add_sharing_headers(const Exchange *exchange, struct MHD_Response *response)
{
    const char *origin = access_shared_origin(exchange->connection);
    if (config.cors.count)
        MHD_add_response_header(response, MHD_HTTP_HEADER_VARY, "Origin");
    if (!origin)
        return;
    MHD_add_response_header(response, "Access-Control-Allow-Origin", origin);
    MHD_add_response_header(response, "Access-Control-Expose-Headers", SHARED_RESPONSE_HEADERS);
    if (!exchange->is_preflight)
        return;
    MHD_add_response_header(response, "Access-Control-Allow-Methods", "GET, POST");
    MHD_add_response_header(response, "Access-Control-Allow-Headers", SHARED_REQUEST_HEADERS);
    MHD_add_response_header(response, "Access-Control-Max-Age", "600");
}

static enum MHD_Result respond(Exchange *exchange, int http_code, const char *media_type, struct MHD_Response *response)
{
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, media_type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");
    if (exchange->request_id[0])
        MHD_add_response_header(response, "X-Request-Id", exchange->request_id);
    if (exchange->connection->is_spare || queue_phase() != SERVING)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    add_sharing_headers(exchange, response);
    connection_enter(exchange->connection, SENDING);
    enum MHD_Result queued = MHD_queue_response(exchange->connection->http, (unsigned)http_code, response);
    MHD_destroy_response(response);
    return queued;
}

static void add_reply_headers(const Reply *reply, struct MHD_Response *response)
{
    if (reply->code == STATUS_UNAVAILABLE)
        MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    if (reply->code == STATUS_UNAUTHENTICATED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    if (strncmp(reply->media_type, "text/html", 9) == 0)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_SECURITY_POLICY,
                                "default-src 'self'; img-src blob: data:; frame-ancestors 'none'");
    if (reply->summary_header) {
        char disposition[128];
        snprintf(disposition, sizeof disposition, "attachment; filename=\"%s\"", reply->file_name);
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_DISPOSITION, disposition);
        MHD_add_response_header(response, "Geomd-Summary", (const char *)reply->summary_header->data);
    }
    if (reply->handover_header)
        MHD_add_response_header(response, HANDOVER_HEADER, (const char *)reply->handover_header->data);
    if (reply->summary_bytes) {
        char count[24];
        snprintf(count, sizeof count, "%zu", reply->summary_bytes);
        MHD_add_response_header(response, "Geomd-Summary-Bytes", count);
    }
}

/* The reply's pieces are sent from where they lie: it lasts until the exchange is completed. */
static enum MHD_Result send_reply(Exchange *exchange, const Reply *reply)
{
    struct MHD_IoVec *spans;
    if (host_alloc((size_t)reply->body.count * sizeof *spans, &spans) != STATUS_OK)
        return MHD_NO;
    for (int i = 0; i < reply->body.count; i++)
        spans[i] = (struct MHD_IoVec){reply->body.pieces[i]->data, reply->body.pieces[i]->size};
    struct MHD_Response *response = MHD_create_response_from_iovec(spans, (unsigned)reply->body.count, NULL, NULL);
    host_free(spans);
    if (!response)
        return MHD_NO;
    add_reply_headers(reply, response);
    exchange->sent = reply;
    exchange->sent_bytes = reply->body.size;
    return respond(exchange, reply->http_code, reply->media_type, response);
}

static ssize_t read_stream(void *client, uint64_t position, char *block, size_t room)
{
    Exchange *exchange = client;
    const Reply *farewell = exchange->own_reply.http_code ? &exchange->own_reply : NULL;
    bool has_last_part = farewell || exchange->call->is_done;
    const Pieces *part = exchange->sent ? NULL : farewell ? &farewell->body : queue_peek_part(exchange->call);
    if (exchange->is_abandoned)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (!part && has_last_part)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (!part) {
        connection_suspend(exchange->connection, exchange);
        return 0;
    }
    const Buffer *piece = part->pieces[exchange->piece];
    size_t size = min_size(room, piece->size - exchange->piece_offset);
    memcpy(block, piece->data + exchange->piece_offset, size);
    exchange->sent_bytes += size;
    connection_enter(exchange->connection, STREAMING);
    exchange->piece_offset = (exchange->piece_offset + size) % piece->size;
    if (exchange->piece_offset == 0 && ++exchange->piece == part->count) {
        exchange->piece = 0;
        exchange->sent = farewell;
        if (!farewell)
            queue_pop_part(exchange->call);
    }
    return (ssize_t)size;
}

static enum MHD_Result send_stream(Exchange *exchange)
{
    struct MHD_Response *response =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, read_stream, exchange, NULL);
    if (!response)
        return MHD_NO;
    /* A reader may work on each part for a good while. */
    MHD_set_connection_option(exchange->connection->http, MHD_CONNECTION_OPTION_TIMEOUT,
                              (unsigned)ceil(STREAM_PATIENCE * config.client_timeout));
    exchange->is_streaming = true;
    return respond(exchange, MHD_HTTP_OK, SAFETENSORS_MEDIA_TYPE, response);
}

static bool has_body(const Exchange *exchange)
{
    return strtoull(header(exchange, "Content-Length"), NULL, 10) > 0 || *header(exchange, "Transfer-Encoding");
}

static Status begin_call(Exchange *exchange, const char *name, const char *verb)
{
    TRY(method_find(name, &exchange->method));
    if (strcmp(verb, MHD_HTTP_METHOD_POST) != 0)
        return FAIL(STATUS_UNIMPLEMENTED, "call %s with POST", name);
    if (!method_never_queues(exchange->method))
        TRY(connection_admit(exchange->connection));
    if (*header(exchange, "Content-Encoding") && strcasecmp(header(exchange, "Content-Encoding"), "identity") != 0)
        return INVALID("a body with a Content-Encoding is not read; send it plain, or send gzipped files in a form");
    const char *handover = header(exchange, HANDOVER_HEADER);
    if (*handover && (!exchange->connection->listener->is_unix || method_never_queues(exchange->method)))
        return INVALID_FIELD(HANDOVER_FIELD, "needs a Unix socket, and a method that takes or gives data");
    bool is_chunked = *header(exchange, "Transfer-Encoding"); /* which overrides a length */
    Caller caller = {exchange->method,
                     exchange->space,
                     .claimed_bytes = is_chunked ? 0 : strtoull(header(exchange, "Content-Length"), NULL, 10),
                     .accepts_safetensors = strcasestr(header(exchange, "Accept"), SAFETENSORS_MEDIA_TYPE),
                     .wants_whole_summary = strcasecmp(header(exchange, "Geomd-Summary"), "whole") == 0,
                     .on_update = on_update,
                     .client = exchange};
    snprintf(caller.content_type, sizeof caller.content_type, "%s", header(exchange, "Content-Type"));
    snprintf(caller.job, sizeof caller.job, "%s", exchange->method->computes ? header(exchange, "Geomd-Job") : "");
    TRY(queue_begin(&caller, &exchange->call));
    if (*handover)
        queue_expect_handover(exchange->call, handover);
    return STATUS_OK;
}

static Status begin(Exchange *exchange, const char *path, const char *verb)
{
    const Page *page = page_find(path);
    exchange->is_preflight = strcmp(verb, MHD_HTTP_METHOD_OPTIONS) == 0 && access_shared_origin(exchange->connection);
    if (exchange->is_preflight) /* a browser asks without its token */
        return reply_json(&exchange->own_reply, MHD_HTTP_OK, json_object());
    TRY(access_check(exchange->connection, page ? page->audience : FOR_CALLERS, &exchange->space));
    if (page && strcmp(verb, MHD_HTTP_METHOD_GET) != 0 && strcmp(verb, MHD_HTTP_METHOD_HEAD) != 0)
        return FAIL(STATUS_UNIMPLEMENTED, "%s takes GET", path);
    if (page)
        return page->serve(&(Visit){path, exchange->connection, exchange->space}, &exchange->own_reply);
    if (strncmp(path, METHOD_PREFIX, strlen(METHOD_PREFIX)) != 0)
        return FAIL(STATUS_NOT_FOUND,
                    "there is nothing at this path; methods are at POST /v1/METHOD, and /openapi.json lists them");
    return begin_call(exchange, path + strlen(METHOD_PREFIX), verb);
}

static void note_request_id(Exchange *exchange)
{
    snprintf(exchange->request_id, sizeof exchange->request_id, "%s", header(exchange, "X-Request-Id"));
    for (char *letter = exchange->request_id; *letter; letter++)
        *letter = (char)(*letter >= ' ' && *letter <= '~' ? *letter : '?');
}

/* An answer to the headers alone closes the connection, so it is given only to spare the client a large upload. */
static enum MHD_Result on_headers(Connection *connection, const char *path, const char *verb, Exchange **made)
{
    Exchange *exchange;
    if (!connection || host_alloc_zeroed(sizeof *exchange, &exchange) != STATUS_OK)
        return MHD_NO;
    *made = exchange;
    exchange->connection = connection;
    exchange->began_ms = clock_ms();
    note_request_id(exchange);
    connection_enter(connection, RECEIVING_BODY);
    if (begin(exchange, path, verb) == STATUS_OK)
        return MHD_YES;
    reply_error(&exchange->own_reply, error_last());
    size_t claimed = strtoull(header(exchange, "Content-Length"), NULL, 10);
    if (!has_body(exchange) || (claimed > 0 && claimed <= SMALL_BODY_BYTES && !*header(exchange, "Expect")))
        return MHD_YES;
    connection->has_unread_body = true;
    return send_reply(exchange, &exchange->own_reply);
}

/* libmicrohttpd cannot answer in mid-upload, so after a refusal the rest is thrown away, up to a point. */
static enum MHD_Result on_data(Exchange *exchange, const char *data, size_t size)
{
    exchange->connection->received += size;
    exchange->received_bytes += size;
    if (exchange->call)
        queue_receive(exchange->call, data, size);
    return exchange->received_bytes / 2 > max_size(config.max_body, 1 << 28) ? MHD_NO : MHD_YES;
}

static void on_descriptors(void *owner, const int *descriptors, int count)
{
    Exchange *exchange = owner;
    exchange->prompt = NULL;
    exchange->is_abandoned |= count < 0;
    if (count >= 0)
        queue_take_descriptors(exchange->call, descriptors, count, &exchange->connection->mappings);
    connection_resume(exchange->connection);
}

/* The descriptors count as the end of the body, so they must come within --client-timeout. */
static enum MHD_Result await_descriptors(Exchange *exchange)
{
    if (prompt_begin(exchange->connection->descriptor, on_descriptors, exchange, &exchange->prompt) != STATUS_OK)
        return MHD_NO;
    connection_suspend(exchange->connection, exchange);
    return MHD_YES;
}

/* Once the body has come, and again after each resumption. */
static enum MHD_Result on_turn(Exchange *exchange)
{
    Call *call = exchange->call;
    if (call && call->handover && !exchange->has_prompted && call->error.code == STATUS_OK) {
        exchange->has_prompted = true;
        if (call->handover->count > 0)
            return await_descriptors(exchange);
        queue_take_descriptors(call, NULL, 0, &exchange->connection->mappings);
    }
    if (call && !exchange->has_whole_body && !exchange->is_abandoned && !exchange->own_reply.http_code) {
        exchange->has_whole_body = true;
        connection_enter(exchange->connection, WORKING);
        queue_end_body(call);
    }
    if (exchange->is_abandoned)
        return MHD_NO;
    if (exchange->own_reply.http_code || !call)
        return send_reply(exchange, &exchange->own_reply);
    if (call->parts_made > 0)
        return send_stream(exchange);
    if (call->is_done)
        return send_reply(exchange, &call->reply);
    connection_suspend(exchange->connection, exchange);
    return MHD_YES;
}

enum MHD_Result exchange_handle(void *unused, struct MHD_Connection *http, const char *path, const char *verb,
                                const char *version, const char *data, size_t *size, void **context)
{
    if (!*context)
        return on_headers(connection_of(http), path, verb, (Exchange **)context);
    if (*size == 0)
        return on_turn(*context);
    size_t taken = *size;
    *size = 0;
    return on_data(*context, data, taken);
}

static void report(const Exchange *exchange, bool was_delivered)
{
    const Call *call = exchange->call && exchange->call->is_done ? exchange->call : NULL;
    Status code = call && call->is_cut_off ? call->error.code
                  : exchange->sent         ? exchange->sent->code
                  : was_delivered && call  ? call->reply.code
                                           : STATUS_CANCELED;
    if (!exchange->method && code == STATUS_OK)
        return; /* probes and scrapes would drown the calls */
    double ms = clock_ms() - exchange->began_ms;
    monitoring_note_call(&(CallLine){exchange->method, exchange->space, call, exchange->request_id, code, ms,
                                     exchange->received_bytes, exchange->sent_bytes});
}

void exchange_completed(void *unused, struct MHD_Connection *http, void **context, enum MHD_RequestTerminationCode why)
{
    Exchange *exchange = *context;
    if (!exchange)
        return;
    *context = NULL;
    report(exchange, why == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    stop_prompting(exchange);
    if (exchange->call) {
        queue_return_mappings(exchange->call, &exchange->connection->mappings);
        queue_leave(exchange->call);
    }
    if (exchange->is_streaming)
        MHD_set_connection_option(http, MHD_CONNECTION_OPTION_TIMEOUT, (unsigned)ceil(config.client_timeout));
    exchange->connection->suspended = NULL;
    connection_enter(exchange->connection, AWAITING_HEADERS);
    reply_release(&exchange->own_reply);
    host_free(exchange);
}
