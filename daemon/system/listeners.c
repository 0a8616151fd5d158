#include "daemon/system/listeners.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define UNIX_PREFIX "unix:"
#define OWN_NAME "geomd-own-"

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
    struct sockaddr_storage room;
} Address;

static const Listener *own;

static void describe_address(const Address *address, Listener *listener)
{
    listener->is_unix = listener->is_loopback = address->any.sa_family == AF_UNIX;
    if (listener->is_unix) {
        const char *path = address->local.sun_path;
        snprintf(listener->url, sizeof listener->url, UNIX_PREFIX "%s%s", *path ? "" : "@", path + !*path);
        own = !*path && strncmp(path + 1, OWN_NAME, strlen(OWN_NAME)) == 0 ? listener : own;
        return;
    }
    bool is_v6 = address->any.sa_family == AF_INET6;
    char host[INET6_ADDRSTRLEN];
    inet_ntop(address->any.sa_family, is_v6 ? (const void *)&address->v6.sin6_addr : &address->v4.sin_addr, host,
              sizeof host);
    listener->is_loopback = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
    snprintf(listener->url, sizeof listener->url, is_v6 ? "%s://[%s]:%d" : "%s://%s:%d",
             config.tls_cert ? "https" : "http", host, ntohs(is_v6 ? address->v6.sin6_port : address->v4.sin_port));
}

Status listeners_adopt(Listeners *listeners, int descriptor, bool owns_path)
{
    Address address = {0};
    if (listeners->count == COUNT_OF(listeners->all) ||
        getsockname(descriptor, &address.any, &(socklen_t){sizeof address}) != 0)
        return INVALID("descriptor %d is not a socket to listen on", descriptor);
    fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK);
    Listener *listener = &listeners->all[listeners->count++];
    *listener = (Listener){descriptor, .owns_path = owns_path};
    describe_address(&address, listener);
    if (!listener->is_loopback && !config.insecure && !(config.token_file && config.tls_cert))
        return INVALID("%s can be reached from other machines, so it needs --token-file, --tls-cert and --tls-key; or "
                       "pass --insecure",
                       listener->url);
    return STATUS_OK;
}

static Status listen_at(Listeners *listeners, const char *text, const struct sockaddr *address, socklen_t length)
{
    int descriptor = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    mode_t mask =
        umask(config.allow.count || config.insecure ? 0111 : 0177); /* of a Unix socket; each call is checked too */
    bool bound = descriptor >= 0 && bind(descriptor, address, length) == 0;
    umask(mask);
    if (!bound || listen(descriptor, SOMAXCONN) != 0)
        return INVALID("cannot listen on %s: %s", text, strerror(errno));
    return listeners_adopt(listeners, descriptor, address->sa_family == AF_UNIX && address->sa_data[0]);
}

/* The socket file of a daemon that was killed stays behind. */
static void remove_if_abandoned(const Address *address)
{
    struct stat facts;
    if (lstat(address->local.sun_path, &facts) != 0 || !S_ISSOCK(facts.st_mode))
        return;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (connect(probe, &address->any, sizeof address->local) != 0 && errno == ECONNREFUSED)
        unlink(address->local.sun_path);
    close(probe);
}

static Status bind_unix(Listeners *listeners, const char *text)
{
    const char *path = text + strlen(UNIX_PREFIX);
    Address address = {.local.sun_family = AF_UNIX};
    if (!*path || strlen(path) >= sizeof address.local.sun_path)
        return INVALID("the path in --listen %s must have 1 to %zu bytes", text, sizeof address.local.sun_path - 1);
    memcpy(address.local.sun_path, path, strlen(path) + 1);
    remove_if_abandoned(&address);
    return listen_at(listeners, text, &address.any, sizeof address.local);
}

Status listeners_bind(Listeners *listeners, const char *text)
{
    if (strncmp(text, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0)
        return bind_unix(listeners, text);
    const char *colon = strrchr(text, ':');
    char *end = NULL, host[256];
    if (!colon || colon == text || strtoul(colon + 1, &end, 10) > UINT16_MAX || end == colon + 1 || *end)
        return INVALID("--listen takes HOST:PORT or unix:PATH, not \"%s\"", text);
    int bracket = text[0] == '[';
    snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * bracket, text + bracket);

    struct addrinfo *found, hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    hints.ai_family = strchr(host, ':') ? AF_INET6 : AF_INET;
    int error = getaddrinfo(host, colon + 1, &hints, &found);
    if (error)
        return INVALID("cannot listen on %s: %s", text, gai_strerror(error));
    Status status = listen_at(listeners, text, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return status;
}

Status listeners_add_own(Listeners *listeners)
{
    bool is_wanted = false;
    for (int i = 0; i < listeners->count; i++)
        is_wanted |= listeners->all[i].is_loopback && !listeners->all[i].is_unix;
    unsigned long long bits[2];
    if (!is_wanted || getrandom(bits, sizeof bits, 0) != sizeof bits)
        return STATUS_OK;
    Address address = {.local.sun_family = AF_UNIX};
    char *name = address.local.sun_path + 1;
    int length = snprintf(name, sizeof address.local.sun_path - 1, OWN_NAME "%016llx%016llx", bits[0], bits[1]);
    return listen_at(listeners, name, &address.any, (socklen_t)(name + length - (char *)&address));
}

const char *listeners_own_url(void)
{
    return own ? own->url : NULL;
}

void listeners_remove_paths(const Listeners *listeners)
{
    for (int i = 0; i < listeners->count; i++)
        if (listeners->all[i].owns_path)
            unlink(listeners->all[i].url + strlen(UNIX_PREFIX));
}
