#include "daemon/http/server.h"

#include "daemon/http/access.h"
#include "daemon/http/connections.h"
#include "daemon/http/credentials.h"
#include "daemon/http/exchange.h"
#include "daemon/http/monitoring.h"

#include <math.h>
#include <uv.h>

/* libmicrohttpd clears this after every request, which bounds the rate of small calls. Less would slow uploads. */
enum { CONNECTION_MEMORY = 64 << 10 };

/* Each run reads one piece of an upload, which takes less time than a turn of the loop. */
enum { MOST_RUNS_A_TURN = 8 };

typedef struct {
    struct MHD_Daemon *http;
    uv_poll_t poll;
} Server;

static Server servers[MOST_LISTENERS + 1];
static int server_count;
static uv_idle_t at_once;
static uv_timer_t later;

static void run_all(void);

static void on_idle(uv_idle_t *idle)
{
    run_all();
}

static void on_timer(uv_timer_t *timer)
{
    run_all();
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    run_all();
}

static void run_soon(void)
{
    uv_idle_start(&at_once, on_idle);
}

/* Gives the milliseconds until libmicrohttpd has more to do, unless a socket wakes it. */
static uint64_t run_once(void)
{
    MHD_UNSIGNED_LONG_LONG soonest = UINT32_MAX, wait;
    for (int i = 0; i < server_count; i++) {
        MHD_run(servers[i].http);
        if (MHD_get_timeout(servers[i].http, &wait) == MHD_YES && wait < soonest)
            soonest = wait;
    }
    return soonest;
}

static void run_all(void)
{
    uv_idle_stop(&at_once);
    uint64_t soonest = run_once();
    for (int runs = 1; soonest == 0 && runs < MOST_RUNS_A_TURN; runs++)
        soonest = run_once();
    call_log_flush();
    if (soonest == 0)
        run_soon();
    else
        uv_timer_start(&later, on_timer, soonest, 0);
}

static Status start_one(const Listener *listener, Server *server)
{
    bool secure = config.tls_cert && !listener->is_unix;
    struct MHD_OptionItem tls[] = {
        {secure ? MHD_OPTION_HTTPS_CERT_CALLBACK2 : MHD_OPTION_END, 0, credentials_give_certificate},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END},
    };
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener->descriptor},
        {MHD_OPTION_CONNECTION_LIMIT, (intptr_t)config.max_connections + SPARE_CONNECTIONS},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY},
        {MHD_OPTION_CONNECTION_TIMEOUT, (intptr_t)ceil(config.client_timeout)},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)connections_notify, (void *)listener},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)exchange_completed},
        {MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1},
        {MHD_OPTION_ARRAY, 0, tls},
        {MHD_OPTION_END},
    };
    unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (secure ? MHD_USE_TLS : 0);
    server->http =
        MHD_start_daemon(flags, 0, NULL, NULL, exchange_handle, NULL, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (!server->http)
        return INVALID("cannot serve %s", listener->url);
    uv_poll_init(uv_default_loop(), &server->poll,
                 MHD_get_daemon_info(server->http, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    uv_poll_start(&server->poll, UV_READABLE, on_ready);
    return STATUS_OK;
}

Status server_start(const Listeners *listeners)
{
    TRY(access_open());
    TRY(credentials_load());
    connections_on_resume(run_soon);
    uv_idle_init(uv_default_loop(), &at_once);
    uv_timer_init(uv_default_loop(), &later);
    for (; server_count < listeners->count; server_count++)
        TRY(start_one(&listeners->all[server_count], &servers[server_count]));
    run_soon();
    return STATUS_OK;
}

void server_stop_accepting(void)
{
    for (int i = 0; i < server_count; i++)
        MHD_quiesce_daemon(servers[i].http);
}

void server_stop(void)
{
    server_stop_accepting(); /* or libmicrohttpd would shut down sockets that a service manager shares */
    for (int i = 0; i < server_count; i++) {
        uv_close((uv_handle_t *)&servers[i].poll, NULL);
        MHD_stop_daemon(servers[i].http);
    }
    uv_close((uv_handle_t *)&at_once, NULL);
    uv_close((uv_handle_t *)&later, NULL);
    connections_end_lingering(true);
    call_log_flush();
    credentials_close();
}
