#include "daemon/http/linger.h"

#include "common/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <uv.h>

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

static void end(Lingering *socket)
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
        end(socket);
}

void linger(int descriptor)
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

void linger_review(bool all)
{
    double now = clock_ms();
    for (Lingering *socket = sockets; socket < sockets + MOST_LINGERING; socket++)
        if (socket->taken && (all || now > socket->until_ms))
            end(socket);
}
