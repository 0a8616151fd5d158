/* libmicrohttpd, driven by libuv's loop. */
#pragma once

#include "daemon/system/listeners.h"

Status server_start(const Listeners *listeners);

/* New connections wait in the sockets' backlog from now on. */
void server_stop_accepting(void);

/* No connection may be suspended. */
void server_stop(void);
