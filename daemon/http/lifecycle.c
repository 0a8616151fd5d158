#include "daemon/http/lifecycle.h"

#include "common/clock.h"
#include "daemon/http/access.h"
#include "daemon/http/connections.h"
#include "daemon/http/exchange.h"
#include "daemon/http/server.h"
#include "daemon/jobs/background.h"
#include "daemon/jobs/scheduler.h"
#include "daemon/system/log.h"
#include "daemon/system/restart.h"
#include "daemon/system/service_manager.h"

#include <malloc.h>

enum {
    BUSY_TICK_MS = 20,
    IDLE_TICK_MS = 500,
    TRIM_AFTER_IDLE_MS = 10000,
    EXPIRY_EVERY_MS = 60000,
    FAREWELL_MS = 300, /* for `unavailable` to reach the calls in flight */
    LAST_WORK_MS = 3000,
};

static _Atomic LifePhase phase;
static uv_timer_t ticker;
static uv_signal_t signals[3];
static double phase_began_ms, give_up_ms, active_ms, expired_ms;
static bool is_trimmed, has_given_up, has_drained;
static atomic_bool is_tidying;

LifePhase lifecycle_phase(void)
{
    return phase;
}

Status lifecycle_check_ready(void)
{
    if (phase == SERVING)
        return STATUS_OK;
    return FAIL(STATUS_UNAVAILABLE, "the daemon is %s; try again",
                phase == DRAINING ? "stopping" : "restarting after a device fault");
}

static void expire(void *unused)
{
    store_expire();
    background_expire();
    is_tidying = false;
}

/* An idle daemon holds only its caches. */
static void trim(void *unused)
{
    device_trim();
    host_trim();
    malloc_trim(0);
    is_tidying = false;
}

static void tidy_with(void (*chore)(void *))
{
    static Work work;
    is_tidying = true;
    work.run = chore;
    threads_post(ON_HEAVY_POOL, &work);
}

static void begin_restart(void *unused)
{
    phase_began_ms = clock_ms();
    service_tell_reloading();
    server_stop_accepting();
    background_stop();
    lifecycle_note_activity();
}

/* From any thread. */
static void on_device_lost(const char *cause)
{
    static Work work = {begin_restart};
    LifePhase serving = SERVING;
    if (!atomic_compare_exchange_strong(&phase, &serving, RESTARTING))
        return;
    background_blame();
    log_event("restarting", json_pack("{ss}", "cause", cause));
    threads_post(ON_LOOP, &work);
}

static void tick_serving(double now)
{
    if (scheduler_longest_wait_ms() > 1e3 * config.device_timeout)
        on_device_lost("the device has made no progress for --device-timeout");
    if (calls_in_flight() > 0)
        lifecycle_note_activity();
    else
        uv_timer_set_repeat(&ticker, IDLE_TICK_MS);
    if (!is_tidying && now - expired_ms > EXPIRY_EVERY_MS) {
        expired_ms = now;
        tidy_with(expire);
    } else if (!is_tidying && !is_trimmed && now - active_ms > TRIM_AFTER_IDLE_MS) {
        is_trimmed = true;
        tidy_with(trim);
    }
}

static void tick_draining(double now)
{
    has_drained = calls_in_flight() == 0 && connections_busy_count() == 0;
    if (now > give_up_ms) {
        records_interrupt(false, INTERRUPTED_BY_SHUTDOWN);
        connections_visit_suspended(exchange_give_up);
    }
    if (has_drained || now > give_up_ms + LAST_WORK_MS)
        uv_stop(uv_default_loop());
}

static void tick(uv_timer_t *timer)
{
    double now = clock_ms();
    service_feed_watchdog(now);
    connections_review();
    scheduler_review();
    background_review();
    if (phase == SERVING) {
        tick_serving(now);
    } else if (phase == DRAINING) {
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
    bool is_first = atomic_exchange(&phase, DRAINING) == SERVING;
    give_up_ms = clock_ms() + (is_first ? 1e3 * config.grace : 0);
    service_tell_stopping();
    log_event("draining", json_pack("{si}", "calls", calls_in_flight()));
    background_stop();
    lifecycle_note_activity();
    tick(&ticker);
}

static void on_reload_signal(uv_signal_t *handle, int number)
{
    if (phase != SERVING)
        return;
    service_tell_reloading();
    bool loaded = access_load_tokens() == STATUS_OK;
    log_event(loaded ? "reloaded" : "reload_failed", loaded ? NULL : error_to_json(error_last()));
    service_tell_ready();
}

void lifecycle_start(void)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    for (int i = 0; i < COUNT_OF(numbers); i++) {
        uv_signal_init(uv_default_loop(), &signals[i]);
        uv_signal_start(&signals[i], numbers[i] == SIGHUP ? on_reload_signal : on_stop_signal, numbers[i]);
    }
    uv_timer_init(uv_default_loop(), &ticker);
    expired_ms = -EXPIRY_EVERY_MS;
    the_device.lost = on_device_lost;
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
