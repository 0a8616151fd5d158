/* Who may call, and in which space. Only the loop thread uses this.
 *
 * With tokens, the token decides. Without, the caller must be the daemon's own user, root, or named by --allow; and it
 * must not be a web page of another site, which runs as whoever opened it. */
#pragma once

#include "daemon/http/connections.h"
#include "daemon/queue/queue.h"

typedef enum {
    FOR_CALLERS,
    FOR_MONITORS, /* any local user, but with tokens it needs one */
    FOR_ANYONE,
} Audience;

/* Looks up the users and groups of --allow. */
Status access_open(void);

/* `*space` is NULL if the audience lets in a stranger. */
Status access_check(Connection *connection, Audience audience, Space **space);

/* The request's Origin, if --cors names it; else NULL. */
const char *access_shared_origin(const Connection *connection);
