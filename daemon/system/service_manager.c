/* The notification and watchdog variables stay in the environment: a successor has the same pid, and needs them. */
#include "daemon/system/service_manager.h"

#include <inttypes.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <uv.h>

enum { FEEDS_PER_WATCHDOG_PERIOD = 4 };

Status service_take_sockets(Listeners *listeners)
{
    int count = sd_listen_fds(true);
    for (int descriptor = SD_LISTEN_FDS_START; descriptor < SD_LISTEN_FDS_START + count; descriptor++) {
        if (sd_is_socket(descriptor, AF_UNSPEC, SOCK_STREAM, true) <= 0)
            return INVALID("systemd passed something other than a listening socket; use ListenStream= and Accept=no");
        TRY(listeners_adopt(listeners, descriptor, false));
    }
    return STATUS_OK;
}

void service_tell_ready(const char *device_name)
{
    sd_notifyf(false, "READY=1\nSTATUS=Serving on %s", device_name);
}

void service_tell_reloading(void)
{
    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, uv_hrtime() / 1000);
}

void service_tell_stopping(void)
{
    sd_notify(false, "STOPPING=1\nSTATUS=Finishing the calls in flight");
}

void service_feed_watchdog(double now_ms)
{
    static double due_ms;
    uint64_t period_us;
    if (now_ms < due_ms || sd_watchdog_enabled(false, &period_us) <= 0)
        return;
    due_ms = now_ms + (double)period_us / 1e3 / FEEDS_PER_WATCHDOG_PERIOD;
    sd_notify(false, "WATCHDOG=1");
}
