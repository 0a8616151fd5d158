/* After a fatal CUDA error or a crash, the only cure is a new process. The daemon replaces its own, and hands its
 * sockets, its device and its budgets to the successor in the environment. */
#pragma once

#include "daemon/system/listeners.h"

/* In a successor, takes over what its predecessor left. Otherwise `listeners` stays empty. */
Status restart_inherit(Listeners *listeners);

/* Gets everything ready, so that restarting needs no memory and no lock, and starts handling crashes. `blame` is
 * called from the signal handler, unless the signal came from outside. */
Status restart_arm(char **argv, const Listeners *listeners, const char *device, size_t device_bytes, size_t disk_bytes,
                   void (*blame)(void));

/* Safe in a signal handler. */
_Noreturn void restart_now(void);

int restart_count(void);
