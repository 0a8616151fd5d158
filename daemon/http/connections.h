/* Open connections, and the rules that keep a few bad clients from holding them all. Only the loop thread uses this. */
#pragma once

#include "daemon/system/listeners.h"

#include <microhttpd.h>
#include <sys/queue.h>

/* Beyond --max-connections there is room for this many, which get health, status and cancel calls, and refusals. */
enum { SPARE_CONNECTIONS = 64 };

typedef enum { AWAITING_HEADERS, RECEIVING_BODY, WORKING, SENDING, STREAMING } Phase;

typedef struct Connection {
    TAILQ_ENTRY(Connection) in_list;
    struct MHD_Connection *http;
    const Listener *listener;
    int descriptor;
    Phase phase;
    double phase_began_ms;
    size_t received; /* of the body */
    bool is_spare, is_dropped;
    bool has_unread_body;
    struct Exchange *suspended; /* the exchange that waits for its call */
} Connection;

/* libmicrohttpd's connection callback; its closure is the Listener. */
void connections_notify(void *listener, struct MHD_Connection *http, void **context,
                        enum MHD_ConnectionNotificationCode event);

Connection *connection_of(struct MHD_Connection *http);
void connection_enter(Connection *connection, Phase phase);

/* `unavailable` for a connection beyond the limit. */
Status connection_admit(Connection *connection);

/* Drops clients that drip, and tells the exchanges of those that have hung up. */
void connections_review(void);

/* Calls `visit` with each exchange that is suspended. */
void connections_visit_suspended(void (*visit)(struct Exchange *exchange));

int connections_count(void);
int connections_busy_count(void); /* with a request under way */
