/* geomd: brings the parts up in order, serves until it is told to stop, and takes them down again. */
#include "daemon/engine/cache.h"
#include "daemon/http/server.h"
#include "daemon/lifecycle.h"
#include "daemon/resources.h"
#include "daemon/system/log.h"
#include "daemon/system/restart.h"

#include <stdio.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#define DEFAULT_ADDRESS "127.0.0.1:7340"

static Listeners listeners;
static Engine engine;

static Status open_listeners(void)
{
    if (listeners.count > 0)
        return STATUS_OK;
    int passed = sd_listen_fds(true);
    for (int descriptor = SD_LISTEN_FDS_START; descriptor < SD_LISTEN_FDS_START + passed; descriptor++) {
        if (sd_is_socket(descriptor, AF_UNSPEC, SOCK_STREAM, true) <= 0)
            return INVALID("systemd passed something other than a listening socket; use ListenStream= and Accept=no");
        TRY(listeners_adopt(&listeners, descriptor, false));
    }
    if (listeners.count + config.listen.count == 0)
        TRY(listeners_bind(&listeners, DEFAULT_ADDRESS));
    for (int i = 0; i < config.listen.count; i++)
        TRY(listeners_bind(&listeners, config.listen.values[i]));
    return listeners_add_own(&listeners);
}

static void announce(void)
{
    log_event("started",
              json_pack("{si ss ss ss so si}", "pid", getpid(), "version", GEOMD_VERSION, "device",
                        engine.device.backend->name, "device_name", engine.device.info.name, "device_reason",
                        text_to_json(config.device_reason, strlen(config.device_reason)), "restarts", restart_count()));
    for (int i = 0; i < listeners.count && restart_count() == 0; i++)
        if (listeners.all[i].url != listeners_own_url())
            printf("listening on %s\n", listeners.all[i].url);
    fflush(stdout);
    sd_notifyf(false, "READY=1\nSTATUS=Serving on %s", engine.device.info.name);
}

static Status start(int argc, char **argv)
{
    Resources resources;
    TRY(config_read(argc, argv));
    TRY(restart_inherit(&listeners));
    TRY(disk_open(config.state_dir, config.disk));
    TRY(open_listeners());
    TRY(resources_open(&engine.device, &resources));
    pool_start();
    TRY(cache_open(&engine.device, resources.staging_bytes, &engine.cache));
    TRY(scheduler_start(&engine.device, resources.staging_bytes, &engine.scheduler));
    queue_open(&engine, lifecycle_note_activity);
    TRY(restart_arm(argv, &listeners, resources.device, engine.device.budget, disk_budget(), queue_blame));
    TRY(server_start(&listeners));
    lifecycle_start(&engine.device);
    announce();
    return STATUS_OK;
}

static void stop(void)
{
    server_stop();
    scheduler_stop(engine.scheduler);
    pool_stop();
    queue_close();
    cache_close(engine.cache);
    device_close(&engine.device);
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);  /* until it is serving, there is nothing to reload */
    signal(SIGXFSZ, SIG_IGN); /* a limit on file sizes is one more way for the disk to be full */
    json_use_host_memory();
    if (start(argc, argv) != STATUS_OK) {
        fprintf(stderr, "geomd: %s\n", error_last()->message);
        listeners_remove_paths(&listeners);
        _exit(EXIT_FAILURE);
    }
    bool has_drained = lifecycle_run();
    listeners_remove_paths(&listeners);
    log_event("stopped", NULL);
    if (!has_drained)
        _exit(EXIT_SUCCESS); /* threads are still at work; what was acknowledged is on disk */
    stop();
    return EXIT_SUCCESS;
}
