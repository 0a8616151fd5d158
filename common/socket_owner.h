/* Which user holds a TCP socket of this machine, as the kernel's sock_diag tells it. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/types.h>

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} InetAddress;

/* The socket at `own` that is connected to `peer`, or with no `peer` the one that listens there. False if there is
 * none, if its process has closed it, or if the kernel does not say. */
bool socket_owner(const InetAddress *own, const InetAddress *peer, uid_t *user);
