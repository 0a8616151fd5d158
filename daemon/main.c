/* geomd: brings the parts up in order, serves until it is told to stop, and takes them down again. */
#include "daemon/http/lifecycle.h"
#include "daemon/http/server.h"
#include "daemon/jobs/background.h"
#include "daemon/jobs/scheduler.h"
#include "daemon/resources.h"
#include "daemon/store/cache.h"
#include "daemon/system/log.h"
#include "daemon/system/restart.h"
#include "daemon/system/service_manager.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_ADDRESS "127.0.0.1:7340"

static Listeners listeners;

static Status open_listeners(void)
{
    if (listeners.count > 0)
        return STATUS_OK;
    TRY(service_take_sockets(&listeners));
    if (listeners.count + config.listen_count == 0)
        return listeners_bind(&listeners, DEFAULT_ADDRESS);
    for (int i = 0; i < config.listen_count; i++)
        TRY(listeners_bind(&listeners, config.listen[i]));
    return STATUS_OK;
}

static void announce(void)
{
    log_event("started",
              json_pack("{si ss ss ss so si}", "pid", getpid(), "version", GEOMD_VERSION, "device",
                        the_device.backend->name, "device_name", the_device.info.name, "device_reason",
                        text_to_json(config.device_reason, strlen(config.device_reason)), "restarts", restart_count()));
    for (int i = 0; i < listeners.count && restart_count() == 0; i++)
        printf("listening on %s\n", listeners.all[i].url);
    fflush(stdout);
    service_tell_ready();
}

static Status start(int argc, char **argv)
{
    Resources resources;
    TRY(config_read(argc, argv));
    TRY(restart_inherit(&listeners));
    TRY(disk_open(config.state_dir, config.disk));
    TRY(open_listeners());
    TRY(resources_open(&resources));
    TRY(restart_arm(argv, &listeners, resources.device, disk_budget(), background_blame));
    store_open();
    background_open();
    TRY(threads_start());
    TRY(server_start(&listeners));
    lifecycle_start();
    TRY(host_charge(resources.staging_bytes));
    TRY(cache_open(resources.staging_bytes));
    TRY(scheduler_start(resources.staging_bytes));
    announce();
    return STATUS_OK;
}

static void stop(void)
{
    server_stop();
    scheduler_stop();
    threads_stop_pools();
    threads_stop();
    records_close();
    store_close();
    cache_close();
    device_close();
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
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
