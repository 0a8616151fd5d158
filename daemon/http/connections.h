/* Open connections, and the rules that keep a few bad clients from holding them all. Only the loop thread uses this. */
#pragma once

#include "daemon/queue/mappings.h"
#include "daemon/system/listeners.h"

#include <microhttpd.h>
#include <sys/queue.h>

/* Beyond --max-connections there is room for this many, which get health, status and cancel calls, and refusals. */
enum { SPARE_CONNECTIONS = 64 };

typedef enum { AWAITING_HEADERS, RECEIVING_BODY, WORKING, SENDING, STREAMING } ConnectionPhase;

typedef struct Connection {
    TAILQ_ENTRY(Connection) in_list;
    struct MHD_Connection *http;
    const Listener *listener;
    int descriptor;
    ConnectionPhase phase;
    double phase_began_ms;
    size_t received; /* of the body */
    bool is_spare, is_dropped;
    bool has_unread_body, is_of_allowed_user;
    struct Exchange *suspended; /* the exchange that waits for its call */
    Mappings *mappings;
} Connection;

/* libmicrohttpd's connection callback; its closure is the Listener. */
void connections_notify(void *listener, struct MHD_Connection *http, void **context,
                        enum MHD_ConnectionNotificationCode event);

/* "" if the request has none. */
const char *connection_header(const Connection *connection, const char *name);

Connection *connection_of(struct MHD_Connection *http);
void connection_enter(Connection *connection, ConnectionPhase phase);

/* libmicrohttpd does not notice by itself that a connection was resumed, so that calls `wake`. */
void connections_on_resume(void (*wake)(void));
void connection_suspend(Connection *connection, struct Exchange *exchange);
void connection_resume(Connection *connection); /* does nothing unless it is suspended */

void connection_drop(Connection *connection);

/* `unavailable` for a connection beyond the limit. */
Status connection_admit(Connection *connection);

/* Drops clients that drip, and calls `on_hang_up` with the exchanges of those that have hung up. */
void connections_review(void (*on_hang_up)(struct Exchange *exchange));

/* Closes the sockets that only wait for the rest of a refused body: those whose time is up, or all at once. */
void connections_end_lingering(bool at_once);

/* Calls `visit` with each exchange that is suspended. */
void connections_visit_suspended(void (*visit)(struct Exchange *exchange));

int connections_count(void);
int connections_busy_count(void); /* with a request under way */
