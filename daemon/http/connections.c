#include "daemon/http/connections.h"

#include "common/clock.h"
#include "common/host_memory.h"
#include "daemon/queue/queue.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>
#include <uv.h>

/* Closing a socket with unread data resets it, and a client that sends its whole body before it reads would lose an
 * early refusal. So the rest of such a body is read and thrown away, for a few seconds. */
enum { MOST_LINGERING = 32, LINGER_MS = 5000 };

typedef struct {
    uv_poll_t poll;
    int descriptor;
    bool taken;
    double until_ms;
} Lingering;

static Lingering sockets[MOST_LINGERING];

static void on_closed(uv_handle_t *handle)
{
    Lingering *socket = handle->data;
    close(socket->descriptor);
    socket->taken = false;
}

static void stop_lingering(Lingering *socket)
{
    if (!uv_is_closing((uv_handle_t *)&socket->poll))
        uv_close((uv_handle_t *)&socket->poll, on_closed);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    static char discarded[256 << 10];
    Lingering *socket = poll->data;
    ssize_t got = read(socket->descriptor, discarded, sizeof discarded);
    if (status < 0 || got == 0 || (got < 0 && errno != EAGAIN))
        stop_lingering(socket);
}

/* Keeps a copy of a socket that is about to be closed. */
static void linger(int descriptor)
{
    Lingering *socket = sockets;
    while (socket < sockets + MOST_LINGERING && socket->taken)
        socket++;
    int copy = socket < sockets + MOST_LINGERING ? fcntl(descriptor, F_DUPFD_CLOEXEC, 0) : -1;
    if (copy < 0)
        return;
    *socket = (Lingering){.poll.data = socket, .descriptor = copy, .taken = true, .until_ms = clock_ms() + LINGER_MS};
    uv_poll_init(uv_default_loop(), &socket->poll, copy);
    uv_poll_start(&socket->poll, UV_READABLE, on_readable);
}

void connections_end_lingering(bool at_once)
{
    double now = clock_ms();
    for (Lingering *socket = sockets; socket < sockets + MOST_LINGERING; socket++)
        if (socket->taken && (at_once || now > socket->until_ms))
            stop_lingering(socket);
}

/* A body may take --client-timeout, and a second more for each 16 KiB that has come. */
#define LEAST_BYTES_PER_MS 16.384
#define EVICTABLE_AFTER_MS 1000.0

enum { POLL_BATCH = 256, UNIX_SEND_BUFFER = 1 << 20 };

static TAILQ_HEAD(, Connection) all = TAILQ_HEAD_INITIALIZER(all);
static size_t live_count; /* those that were dropped are as good as closed */
static void (*wake_server)(void);

int connections_count(void)
{
    return (int)live_count;
}

int connections_busy_count(void)
{
    int count = 0;
    Connection *connection;
    TAILQ_FOREACH (connection, &all, in_list)
        count += connection->phase != AWAITING_HEADERS;
    return count;
}

Connection *connection_of(struct MHD_Connection *http)
{
    return MHD_get_connection_info(http, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

void connection_enter(Connection *connection, ConnectionPhase phase)
{
    connection->phase = phase;
    connection->phase_began_ms = clock_ms();
    connection->received = 0;
}

const char *connection_header(const Connection *connection, const char *name)
{
    const char *value = MHD_lookup_connection_value(connection->http, MHD_HEADER_KIND, name);
    return value ? value : "";
}

void connections_on_resume(void (*wake)(void))
{
    wake_server = wake;
}

void connection_suspend(Connection *connection, struct Exchange *exchange)
{
    connection->suspended = exchange;
    MHD_suspend_connection(connection->http);
}

void connection_resume(Connection *connection)
{
    if (!connection->suspended)
        return;
    connection->suspended = NULL;
    connection_enter(connection, connection->phase); /* the wait was not the client's */
    MHD_resume_connection(connection->http);
    wake_server();
}

void connection_drop(Connection *connection)
{
    shutdown(connection->descriptor, SHUT_RDWR);
    live_count -= !connection->is_dropped;
    connection->is_dropped = true;
}

/* How far behind the least pace a client is that has yet to send, or how long past --client-timeout a reader of parts
 * has stalled; negative for any other. */
static double lateness_ms(const Connection *connection, double now)
{
    if (connection->phase == STREAMING && !connection->is_dropped && !connection->suspended)
        return now - connection->phase_began_ms - 1e3 * config.client_timeout;
    if (connection->is_dropped || connection->phase > RECEIVING_BODY)
        return -1;
    return now - connection->phase_began_ms - (double)connection->received / LEAST_BYTES_PER_MS;
}

static void drop_latest(double least_lateness_ms, const Connection *spared)
{
    double now = clock_ms();
    Connection *latest = NULL, *connection;
    TAILQ_FOREACH (connection, &all, in_list)
        if (connection != spared && lateness_ms(connection, now) >= least_lateness_ms) {
            latest = connection;
            least_lateness_ms = lateness_ms(connection, now);
        }
    if (latest)
        connection_drop(latest);
}

Status connection_admit(Connection *connection)
{
    if (connection->is_spare && live_count > config.max_connections)
        drop_latest(EVICTABLE_AFTER_MS, connection);
    connection->is_spare &= live_count > config.max_connections;
    if (connection->is_spare)
        return FAIL(STATUS_UNAVAILABLE, "all %zu connections of --max-connections are in use; try again",
                    config.max_connections);
    return STATUS_OK;
}

static Connection *open_connection(const Listener *listener, struct MHD_Connection *http)
{
    Connection *connection;
    int descriptor = MHD_get_connection_info(http, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (host_alloc_zeroed(sizeof *connection, &connection) != STATUS_OK)
        return NULL;
    *connection = (Connection){.http = http, .listener = listener, .descriptor = descriptor};
    connection_enter(connection, AWAITING_HEADERS);
    TAILQ_INSERT_TAIL(&all, connection, in_list);
    connection->is_spare = ++live_count > config.max_connections;
    if (live_count > config.max_connections + SPARE_CONNECTIONS / 2)
        drop_latest(0, connection);
    if (listener->is_unix)
        setsockopt(descriptor, SOL_SOCKET, SO_SNDBUF, &(int){UNIX_SEND_BUFFER}, sizeof(int));
    return connection;
}

void connections_notify(void *listener, struct MHD_Connection *http, void **context,
                        enum MHD_ConnectionNotificationCode event)
{
    Connection *connection = *context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *context = open_connection(listener, http);
    } else if (connection) {
        if (connection->has_unread_body && !connection->is_dropped)
            linger(connection->descriptor);
        live_count -= !connection->is_dropped;
        TAILQ_REMOVE(&all, connection, in_list);
        mappings_release(connection->mappings, queue_phase() == SERVING);
        host_free(connection);
    }
}

/* libmicrohttpd does not watch a suspended connection. */
static void find_hang_ups(Connection **batch, int count, void (*on_hang_up)(struct Exchange *))
{
    struct pollfd watched[POLL_BATCH];
    for (int i = 0; i < count; i++)
        watched[i] = (struct pollfd){batch[i]->descriptor, POLLRDHUP};
    if (count <= 0 || poll(watched, (nfds_t)count, 0) <= 0)
        return;
    for (int i = 0; i < count; i++)
        if (watched[i].revents)
            on_hang_up(batch[i]->suspended);
}

void connections_review(void (*on_hang_up)(struct Exchange *exchange))
{
    double now = clock_ms();
    Connection *batch[POLL_BATCH], *connection;
    int count = 0;
    TAILQ_FOREACH (connection, &all, in_list) {
        if (connection->phase != STREAMING && lateness_ms(connection, now) > 1e3 * config.client_timeout)
            connection_drop(connection);
        if (connection->suspended)
            batch[count++] = connection;
        if (count == POLL_BATCH) {
            find_hang_ups(batch, count, on_hang_up);
            count = 0;
        }
    }
    find_hang_ups(batch, count, on_hang_up);
    connections_end_lingering(false);
}

void connections_visit_suspended(void (*visit)(struct Exchange *exchange))
{
    Connection *connection;
    TAILQ_FOREACH (connection, &all, in_list)
        if (connection->suspended)
            visit(connection->suspended);
}
