/* A daemon for one command, with a temporary state directory. It ends with geom, however that ends. */
#pragma once

#include "common/status.h"

/* `*server` is its address. */
Status private_daemon_start(const char **server);

/* Does nothing if none was started. */
void private_daemon_stop(void);
