#include "client/c/transport.h"

#include "common/clock.h"
#include "common/socket_owner.h"
#include "protocol/safetensors.h"

#include <curl/curl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define DEFAULT_SERVER "127.0.0.1:7340"
#define UNIX_PREFIX "unix:"

/* A far server must not point at some other program's socket here. */
#define OWN_SOCKET_PREFIX UNIX_PREFIX "@geomd-own-"

enum {
    TICK_MS = 200,
    CONNECT_TIMEOUT_MS = 10000,
    BLOCK_BYTES = 256 << 10,
    UNIX_SEND_BUFFER = 1 << 20,
    TEXT_LIMIT = 4096,
    NAME_LIMIT = 108,
    JOINED_BODY_BYTES = 32 << 10
};

/* One kept connection. */
typedef struct Channel {
    struct Channel *next;
    CURL *easy;
    CURLM *multi;
    int socket;           /* of a Unix connection */
    char own[NAME_LIMIT]; /* the daemon's own socket, if the connection is to that */
} Channel;

struct geomd_client {
    char server[TEXT_LIMIT], base_url[TEXT_LIMIT], token[TEXT_LIMIT], ca_file[TEXT_LIMIT];
    int64_t retries;
    bool has_default_server;
    atomic_bool has_connected;
    pthread_mutex_t lock;
    Channel *idle, *idle_own;
    _Atomic Reach reach;
    char own[NAME_LIMIT];
};

typedef struct {
    Transfer *transfer;
    CURL *easy;
    const Channel *channel;
    int piece;
    size_t offset;
    Status stopped; /* by a callback of ours */
} Progress;

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static void choose_text(char *chosen, const char *given, const char *variable, const char *fallback)
{
    const char *set = getenv(variable);
    snprintf(chosen, TEXT_LIMIT, "%s", given ? given : set && *set ? set : fallback);
}

static bool is_unix(const geomd_client *client)
{
    return strncmp(client->server, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0;
}

static bool is_on_loopback(const geomd_client *client)
{
    return strstr(client->base_url, "://127.") || strstr(client->base_url, "://localhost") ||
           strstr(client->base_url, "://[::1]");
}

static Status new_client(const geomd_options *given, geomd_client **made)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    geomd_options options = GEOMD_OPTIONS_INIT;
    if (given && given->size < SIZE_THROUGH(geomd_options, retries))
        return INVALID("geomd_options must start as GEOMD_OPTIONS_INIT");
    if (given)
        memcpy(&options, given, given->size < sizeof options ? given->size : sizeof options);
    geomd_client *client;
    TRY(host_alloc_zeroed(sizeof *client, &client));
    pthread_once(&once, start_curl);
    pthread_mutex_init(&client->lock, NULL);
    client->retries = options.retries;
    choose_text(client->server, options.server, "GEOMD_SERVER", "");
    client->has_default_server = !client->server[0];
    if (client->has_default_server)
        snprintf(client->server, TEXT_LIMIT, DEFAULT_SERVER);
    choose_text(client->token, options.token, "GEOMD_TOKEN", "");
    choose_text(client->ca_file, options.ca_file, "GEOMD_CA_FILE", "");
    client->token[strcspn(client->token, "\r\n")] = '\0';

    const char *address = is_unix(client) ? "localhost" : client->server;
    int length = (int)strlen(address);
    snprintf(client->base_url, TEXT_LIMIT, "%s%.*s", strstr(address, "://") ? "" : "http://",
             length - (length && address[length - 1] == '/'), address);
    client_forget_reach(client);
    *made = client;
    return STATUS_OK;
}

geomd_code geomd_client_new(const geomd_options *options, geomd_client **client)
{
    *client = NULL;
    return (geomd_code)new_client(options, client);
}

static void close_channel(Channel *channel)
{
    curl_easy_cleanup(channel->easy);
    curl_multi_cleanup(channel->multi);
    host_free(channel);
}

static void close_channels(Channel *channel)
{
    for (Channel *next; channel; channel = next) {
        next = channel->next;
        close_channel(channel);
    }
}

void geomd_client_free(geomd_client *client)
{
    if (client) {
        close_channels(client->idle);
        close_channels(client->idle_own);
    }
    host_free(client);
}

Reach client_reach(const geomd_client *client)
{
    return client->reach;
}

void client_forget_reach(geomd_client *client)
{
    client->reach = is_on_loopback(client) ? REACH_UNKNOWN : REACH_BYTES_ONLY;
}

void client_learn_reach(geomd_client *client, const json_t *status)
{
    const json_t *handover = json_object_get(status, "handover");
    const char *url = json_string_value(json_object_get(handover, "socket"));
    bool has_own = url && strncmp(url, OWN_SOCKET_PREFIX, strlen(OWN_SOCKET_PREFIX)) == 0;
    pthread_mutex_lock(&client->lock);
    if (has_own)
        snprintf(client->own, sizeof client->own, "%s", url + strlen(UNIX_PREFIX) + 1);
    pthread_mutex_unlock(&client->lock);
    client->reach =
        handover && is_on_loopback(client) && (has_own || is_unix(client)) ? REACH_HANDOVER : REACH_BYTES_ONLY;
}

int64_t client_retries(const geomd_client *client)
{
    return client->retries;
}

bool client_has_connected(const geomd_client *client)
{
    return client->has_connected;
}

static size_t send_block(char *block, size_t size, size_t count, void *context)
{
    Progress *progress = context;
    const Pieces *pieces = &progress->transfer->body->pieces;
    size_t filled = 0;
    while (filled < size * count && progress->piece < pieces->count) {
        const Buffer *piece = pieces->pieces[progress->piece];
        size_t left = piece->size - progress->offset,
               taken = left < size * count - filled ? left : size * count - filled;
        if (taken)
            memcpy(block + filled, piece->data + progress->offset, taken);
        filled += taken;
        progress->offset = taken == left ? 0 : progress->offset + taken;
        progress->piece += taken == left;
    }
    return filled;
}

/* libcurl starts again when a kept connection turns out to be closed. */
static int rewind_body(void *context, curl_off_t offset, int origin)
{
    Progress *progress = context;
    progress->piece = 0;
    progress->offset = 0;
    return offset == 0 && origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_FAIL;
}

static const char *header_value(const char *line, size_t length, const char *name)
{
    return length > strlen(name) && strncasecmp(line, name, strlen(name)) == 0 ? line + strlen(name) : NULL;
}

static bool send_descriptors(int socket, const Body *body)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(HANDOVER_MOST_DESCRIPTORS * sizeof(int))] = {0};
    size_t bytes = (size_t)body->offer_count * sizeof(int);
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_SPACE(bytes)};
    struct cmsghdr *part = (struct cmsghdr *)control;
    *part = (struct cmsghdr){.cmsg_len = CMSG_LEN(bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    for (int i = 0; i < body->offer_count; i++)
        memcpy(CMSG_DATA(part) + (size_t)i * sizeof(int), &body->offers[i].descriptor, sizeof(int));
    /* If they cannot be sent, the byte alone makes the daemon ask for the whole body. */
    return sendmsg(socket, &message, MSG_NOSIGNAL) == 1 || send(socket, "", 1, MSG_NOSIGNAL) == 1;
}

static size_t receive_header(char *line, size_t size, size_t count, void *context)
{
    Progress *progress = context;
    Transfer *transfer = progress->transfer;
    const char *value;
    if (transfer->body && transfer->body->handover && header_value(line, count, "HTTP/1.1 102 ")) {
        transfer->was_prompted = true;
        return send_descriptors(progress->channel->socket, transfer->body) ? count : 0;
    } else if (header_value(line, count, HANDOVER_HEADER ":")) {
        transfer->was_written = memmem(line, count, "\"written\"", 9);
    } else if (header_value(line, count, "content-type: " SAFETENSORS_MEDIA_TYPE)) {
        transfer->is_safetensors = true;
    } else if ((value = header_value(line, count, "geomd-summary:"))) {
        writer_bytes(&transfer->summary, value, (size_t)(line + count - value));
        writer_bytes(&transfer->summary, "", 1);
    } else if ((value = header_value(line, count, "geomd-summary-bytes:"))) {
        transfer->summary_bytes = strtoull(value, NULL, 10);
    } else if ((value = header_value(line, count, "content-disposition: attachment; filename=\""))) {
        snprintf(transfer->file_name, sizeof transfer->file_name, "%.*s", (int)(line + count - value), value);
        transfer->file_name[strcspn(transfer->file_name, "\"")] = '\0';
    } else if ((value = header_value(line, count, "content-length:"))) {
        writer_grow(&transfer->received, strtoull(value, NULL, 10));
    }
    curl_easy_getinfo(progress->easy, CURLINFO_RESPONSE_CODE, &transfer->http_code);
    return count;
}

static size_t receive_block(char *block, size_t size, size_t count, void *context)
{
    Progress *progress = context;
    Transfer *transfer = progress->transfer;
    writer_bytes(&transfer->received, block, count);
    progress->stopped = transfer->received.status;
    if (progress->stopped == STATUS_OK && transfer->on_data && transfer->http_code == 200 && transfer->is_safetensors)
        progress->stopped = transfer->on_data(transfer->context, &transfer->received);
    return progress->stopped == STATUS_OK ? count : 0;
}

/* A Unix socket's buffer does not grow by itself, and a small one makes both ends sleep in turn. */
static int widen_socket(void *context, curl_socket_t descriptor, curlsocktype purpose)
{
    Channel *channel = context;
    channel->socket = descriptor;
    setsockopt(descriptor, SOL_SOCKET, SO_SNDBUF, &(int){UNIX_SEND_BUFFER}, sizeof(int));
    return CURL_SOCKOPT_OK;
}

/* Below the first ordinary user, or in the range from which systemd gives services their users. */
static bool is_system_account(uid_t user)
{
    return user < 1000 || (user >= 61184 && user <= 65519);
}

/* Any user can listen on the default port first, and would get the files and the token. */
static curl_socket_t open_if_trusted(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    Progress *progress = context;
    InetAddress server = {0};
    uid_t owner;
    memcpy(&server, &address->addr, sizeof server.v4);
    if (!socket_owner(&server, NULL, &owner))
        return CURL_SOCKET_BAD;
    if (owner == geteuid() || is_system_account(owner))
        return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    progress->transfer->was_refused = true;
    progress->stopped = FAIL(STATUS_UNAVAILABLE,
                             "what listens at " DEFAULT_SERVER " belongs to another user (uid %u), so it is not used; "
                             "to trust it, name it in GEOMD_SERVER",
                             owner);
    return CURL_SOCKET_BAD;
}

/* Behind a tunnel that name is free here, and any user could take it. */
static int check_own_socket(void *context, char *peer_host, char *host, int peer_port, int port)
{
    const Progress *progress = context;
    struct ucred peer;
    bool is_trusted =
        getsockopt(progress->channel->socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
        (peer.uid == geteuid() || is_system_account(peer.uid));
    progress->transfer->was_refused = !is_trusted;
    return is_trusted ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

static void configure(const geomd_client *client, Channel *channel)
{
    CURL *easy = channel->easy;
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)BLOCK_BYTES);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)BLOCK_BYTES);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, send_block);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, rewind_body);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, receive_header);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive_block);
    if (channel->own[0]) {
        curl_easy_setopt(easy, CURLOPT_ABSTRACT_UNIX_SOCKET, channel->own);
        curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, check_own_socket);
    } else if (is_unix(client)) {
        curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, client->server + strlen(UNIX_PREFIX));
    } else if (client->has_default_server) {
        curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_if_trusted);
    }
    if (channel->own[0] || is_unix(client)) {
        curl_easy_setopt(easy, CURLOPT_SOCKOPTDATA, channel);
        curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, widen_socket);
    }
    if (is_on_loopback(client))
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
    if (client->ca_file[0])
        curl_easy_setopt(easy, CURLOPT_CAINFO, client->ca_file);
    if (client->token[0]) {
        curl_easy_setopt(easy, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(easy, CURLOPT_XOAUTH2_BEARER, client->token);
    }
}

static Status take_channel(geomd_client *client, bool is_own, Channel **taken)
{
    pthread_mutex_lock(&client->lock);
    Channel **idle = is_own ? &client->idle_own : &client->idle, *channel = *idle;
    *idle = channel ? channel->next : NULL;
    char own[NAME_LIMIT];
    snprintf(own, sizeof own, "%s", is_own ? client->own : "");
    pthread_mutex_unlock(&client->lock);
    if (channel && strcmp(channel->own, own) != 0) { /* another daemon has taken the port */
        close_channel(channel);
        channel = NULL;
    }
    if (!channel) {
        TRY(host_alloc(sizeof *channel, &channel));
        *channel = (Channel){NULL, curl_easy_init(), curl_multi_init()};
        memcpy(channel->own, own, sizeof own);
        if (!channel->easy || !channel->multi) {
            close_channel(channel);
            return FAIL(STATUS_RESOURCE_EXHAUSTED, "libcurl cannot start a connection");
        }
        configure(client, channel);
    }
    *taken = channel;
    return STATUS_OK;
}

static void give_channel(geomd_client *client, Channel *channel)
{
    pthread_mutex_lock(&client->lock);
    Channel **idle = channel->own[0] ? &client->idle_own : &client->idle;
    channel->next = *idle;
    *idle = channel;
    pthread_mutex_unlock(&client->lock);
}

/* A small body is joined, so that libcurl sends it in one write with the headers. */
static struct curl_slist *describe_request(const geomd_client *client, Progress *progress, char *joined)
{
    char text[2 * TEXT_LIMIT];
    CURL *easy = progress->easy;
    const Body *body = progress->transfer->body;
    snprintf(text, sizeof text, "%s%s", progress->channel->own[0] ? "http://localhost" : client->base_url,
             progress->transfer->path);
    curl_easy_setopt(easy, CURLOPT_URL, text);
    static const CURLoption contexts[] = {CURLOPT_READDATA,  CURLOPT_SEEKDATA,       CURLOPT_HEADERDATA,
                                          CURLOPT_WRITEDATA, CURLOPT_OPENSOCKETDATA, CURLOPT_PREREQDATA};
    for (int i = 0; i < COUNT_OF(contexts); i++)
        curl_easy_setopt(easy, contexts[i], progress);
    if (!body) {
        curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
        return NULL;
    }
    bool is_small = body->pieces.size <= JOINED_BODY_BYTES;
    if (is_small)
        send_block(joined, 1, JOINED_BODY_BYTES, progress);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, is_small ? joined : NULL);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->pieces.size);
    struct curl_slist *headers = curl_slist_append(NULL, "Accept: " SAFETENSORS_MEDIA_TYPE);
    const char *job = progress->transfer->job;
    if (job && !strpbrk(job, "\r\n")) {
        snprintf(text, sizeof text, "Geomd-Job: %.200s", job);
        headers = curl_slist_append(headers, text);
    }
    if (body->handover) {
        snprintf(text, sizeof text, HANDOVER_HEADER ": %s", body->handover);
        headers = curl_slist_append(headers, text);
    }
    snprintf(text, sizeof text, "Content-Type: %s", body->content_type);
    return curl_slist_append(curl_slist_append(headers, text), "Geomd-Summary: whole");
}

static CURLcode drive(Channel *channel, Progress *progress)
{
    Transfer *transfer = progress->transfer;
    double next_tick = clock_ms() + TICK_MS;
    int running, left;
    while (curl_multi_perform(channel->multi, &running) == CURLM_OK && running) {
        if (transfer->on_tick && clock_ms() >= next_tick) {
            if ((progress->stopped = transfer->on_tick(transfer->context)) != STATUS_OK)
                break;
            next_tick = clock_ms() + TICK_MS;
        }
        curl_multi_wait(channel->multi, NULL, 0, TICK_MS / 4, NULL);
    }
    const CURLMsg *done = curl_multi_info_read(channel->multi, &left);
    return done ? done->data.result : CURLE_ABORTED_BY_CALLBACK;
}

static Status explain(const geomd_client *client, Transfer *transfer, CURLcode code)
{
    transfer->was_refused |=
        code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_OPERATION_TIMEDOUT;
    if (transfer->was_refused)
        return FAIL(STATUS_UNAVAILABLE, "no daemon answers at %s (%s); start geomd, or name another server",
                    client->server, curl_easy_strerror(code));
    if (code == CURLE_GOT_NOTHING || code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR || code == CURLE_PARTIAL_FILE)
        return FAIL(STATUS_UNAVAILABLE, "the connection to %s was lost: %s", client->server, curl_easy_strerror(code));
    return FAIL(STATUS_FAILED_PRECONDITION, "cannot talk to %s: %s%s", client->server, curl_easy_strerror(code),
                code == CURLE_PEER_FAILED_VERIFICATION ? "; GEOMD_CA_FILE names the certificates to trust" : "");
}

Status transport_run(geomd_client *client, Transfer *transfer)
{
    Channel *channel;
    TRY(take_channel(client, transfer->body && transfer->body->handover && !is_unix(client), &channel));
    char joined[JOINED_BODY_BYTES];
    Progress progress = {transfer, channel->easy, channel};
    struct curl_slist *headers = describe_request(client, &progress, joined);
    curl_easy_setopt(channel->easy, CURLOPT_HTTPHEADER, headers);
    curl_multi_add_handle(channel->multi, channel->easy);
    CURLcode code = drive(channel, &progress);
    curl_multi_remove_handle(channel->multi, channel->easy); /* which hangs up on an unfinished call */
    curl_slist_free_all(headers);
    give_channel(client, channel);

    TRY(progress.stopped);
    if (code != CURLE_OK)
        return explain(client, transfer, code);
    client->has_connected = true;
    return STATUS_OK;
}

void transfer_release(Transfer *transfer)
{
    writer_discard(&transfer->summary);
    writer_discard(&transfer->received);
}
