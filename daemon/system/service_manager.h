/* What the daemon takes from systemd, and tells it. Without systemd, each of these does nothing. */
#pragma once

#include "daemon/system/listeners.h"

Status service_take_sockets(Listeners *listeners);

void service_tell_ready(const char *device_name);
void service_tell_reloading(void);
void service_tell_stopping(void);

/* On the loop thread, at every tick: if the loop hangs, the watchdog goes hungry. */
void service_feed_watchdog(double now_ms);
