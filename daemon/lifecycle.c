#include "daemon/lifecycle.h"

#include "common/clock.h"
#include "daemon/http/connections.h"
#include "daemon/http/credentials.h"
#include "daemon/http/exchange.h"
#include "daemon/http/server.h"
#include "daemon/system/log.h"
#include "daemon/system/restart.h"

#include <inttypes.h>
#include <systemd/sd-daemon.h>

enum {
    BUSY_TICK_MS = 10,
    IDLE_TICK_MS = 500,
    TRIM_AFTER_IDLE_MS = 10000,
    EXPIRY_EVERY_MS = 60000,
    FAREWELL_MS = 300, /* for `unavailable` to reach the calls in flight */
    LAST_WORK_MS = 3000,
    FEEDS_PER_WATCHDOG_PERIOD = 4,
};

/* Without systemd, sd_notify does nothing. Its variables stay set: a successor has the same pid, and needs them. */
#define RELOADING "RELOADING=1\nMONOTONIC_USEC=%" PRIu64

static uv_timer_t ticker;
static uv_signal_t signals[3];
static double phase_began_ms, give_up_ms, active_ms, expired_ms, fed_ms;
static bool is_trimmed, has_given_up, has_drained;

static void begin_restart(void *unused)
{
    phase_began_ms = clock_ms();
    sd_notifyf(false, RELOADING, uv_hrtime() / 1000);
    server_stop_accepting();
    lifecycle_note_activity();
}

/* From any thread. */
static void on_device_lost(const char *cause)
{
    static Work work = {.after = begin_restart};
    if (queue_leave_serving(RESTARTING) != SERVING)
        return;
    queue_blame();
    log_event("restarting", json_pack("{ss}", "cause", cause));
    loop_post(&work);
}

static void reload(void)
{
    sd_notifyf(false, RELOADING, uv_hrtime() / 1000);
    bool loaded = credentials_load() == STATUS_OK;
    log_event(loaded ? "reloaded" : "reload_failed", loaded ? NULL : error_to_json(error_last()));
    sd_notifyf(false, "READY=1\nSTATUS=Serving on %s", queue_engine()->device.info.name);
}

static void tick_serving(double now)
{
    if (scheduler_longest_wait_ms(queue_engine()->scheduler) > 1e3 * config.device_timeout)
        on_device_lost("the device has made no progress for --device-timeout");
    if (credentials_have_changed())
        reload();
    if (queue_load().waiting_jobs > 0 || queue_has_calls())
        lifecycle_note_activity();
    else if (now - active_ms > IDLE_TICK_MS)
        uv_timer_set_repeat(&ticker, IDLE_TICK_MS);
    bool trims = !is_trimmed && now - active_ms > TRIM_AFTER_IDLE_MS; /* an idle daemon holds only its caches */
    if (trims || now - expired_ms > EXPIRY_EVERY_MS) {
        expired_ms = now;
        is_trimmed |= trims;
        queue_tidy(trims);
    }
}

static void tick_draining(double now)
{
    has_drained = !queue_has_calls() && !queue_is_tidying() && connections_busy_count() == 0;
    if (now > give_up_ms) {
        queue_interrupt_all(INTERRUPTED_BY_SHUTDOWN);
        connections_visit_suspended(exchange_give_up);
    }
    if (has_drained || now > give_up_ms + LAST_WORK_MS)
        uv_stop(uv_default_loop());
}

static void tick(uv_timer_t *timer)
{
    double now = clock_ms();
    uint64_t period_us; /* if the loop hangs, the watchdog goes hungry */
    if (sd_watchdog_enabled(false, &period_us) > 0 &&
        now - fed_ms >= (double)period_us / 1e3 / FEEDS_PER_WATCHDOG_PERIOD) {
        fed_ms = now;
        sd_notify(false, "WATCHDOG=1");
    }
    connections_review(exchange_hang_up);
    queue_review();
    if (queue_phase() == SERVING) {
        tick_serving(now);
    } else if (queue_phase() == DRAINING) {
        tick_draining(now);
    } else if (phase_began_ms > 0) {
        connections_visit_suspended(exchange_give_up);
        if (has_given_up && (connections_busy_count() == 0 || now - phase_began_ms > FAREWELL_MS))
            restart_now();
        has_given_up = true;
    }
}

void lifecycle_note_activity(void)
{
    active_ms = clock_ms();
    is_trimmed = false;
    if (uv_timer_get_repeat(&ticker) != BUSY_TICK_MS)
        uv_timer_start(&ticker, tick, BUSY_TICK_MS, BUSY_TICK_MS);
}

/* A second signal ends the grace period. */
static void on_stop_signal(uv_signal_t *handle, int number)
{
    bool is_first = queue_leave_serving(DRAINING) == SERVING;
    give_up_ms = clock_ms() + (is_first ? 1e3 * config.grace : 0);
    sd_notify(false, "STOPPING=1\nSTATUS=Finishing the calls in flight");
    log_event("draining", json_pack("{si}", "calls", queue_load().calls));
    lifecycle_note_activity();
    tick(&ticker);
}

static void on_reload_signal(uv_signal_t *handle, int number)
{
    if (queue_phase() == SERVING)
        reload();
}

void lifecycle_start(Device *device)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    for (int i = 0; i < COUNT_OF(numbers); i++) {
        uv_signal_init(uv_default_loop(), &signals[i]);
        uv_signal_start(&signals[i], numbers[i] == SIGHUP ? on_reload_signal : on_stop_signal, numbers[i]);
    }
    uv_timer_init(uv_default_loop(), &ticker);
    expired_ms = -EXPIRY_EVERY_MS;
    device->lost = on_device_lost;
    lifecycle_note_activity();
}

bool lifecycle_run(void)
{
    /* The loop cannot wait for eviction, and holds little beyond the bodies, which upload.c accounts for. */
    host_set_policy(HOST_OVERDRAW);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    uv_timer_stop(&ticker);
    return has_drained;
}
