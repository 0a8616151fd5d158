#include "daemon/queue/status.h"

#include "daemon/engine/cache.h"
#include "daemon/system/config.h"
#include "daemon/system/listeners.h"
#include "daemon/system/restart.h"

static json_t *cuda_version(int version)
{
    return json_sprintf("%d.%d", version / 1000, version % 1000 / 10);
}

static json_t *describe_limits(const Device *device)
{
    return json_pack("{sI sI sI sI sI sI sI sI si sf sf sf}", "device_memory", (json_int_t)device->budget,
                     "host_memory", (json_int_t)config.host_memory, "disk", (json_int_t)disk_budget(), "space_disk",
                     (json_int_t)(config.space_disk ? config.space_disk : disk_budget()), "max_json",
                     (json_int_t)config.max_json, "max_body", (json_int_t)config.max_body, "max_connections",
                     (json_int_t)config.max_connections, "max_queue", (json_int_t)config.max_queue, "max_json_depth",
                     JSON_MOST_DEPTH, "client_timeout", config.client_timeout, "device_timeout", config.device_timeout,
                     "grace", config.grace);
}

json_t *status_describe(const Space *space, int connections)
{
    const Engine *engine = queue_engine();
    const Device *device = &engine->device;
    const DeviceInfo *info = &device->info;
    json_t *status = json_pack("{ss sb ss so ss ss}", "version", GEOMD_VERSION, "ready", queue_phase() == SERVING,
                               "device", device->backend->name, "device_reason",
                               text_to_json(config.device_reason, strlen(config.device_reason)), "device_name",
                               info->name, "space", space->name);
    if (device->backend->is_gpu)
        json_object_update_new(status,
                               json_pack("{so so so}", "driver_version", cuda_version(info->driver_version),
                                         "runtime_version", cuda_version(info->runtime_version), "compute_capability",
                                         json_sprintf("%d.%d", info->capability_major, info->capability_minor)));
    json_object_set_new(status, "handover", json_pack("{ss*}", "socket", listeners_own_url()));
    QueueLoad load = queue_load();
    const Gauge counts[] = {
        {"free_bytes", device_free_bytes(device)},
        {"budget_bytes", device->budget},
        {"used_bytes", device->used},
        {"cached_bytes", cache_counts(engine->cache).bytes},
        {"host_used_bytes", host_used()},
        {"disk_used_bytes", disk_used()},
        {"space_used_bytes", space->used},
        {"queue_depth", (uint64_t)load.waiting_jobs},
        {"running", (uint64_t)load.in_state[CALL_DECODE] + load.in_state[CALL_RUN] + load.in_state[CALL_ENCODE]},
        {"objects", (uint64_t)store_count(space)},
        {"connections", (uint64_t)connections},
        {"restarts", (uint64_t)restart_count()},
    };
    for (int i = 0; i < COUNT_OF(counts); i++)
        json_object_set_new(status, counts[i].name, json_integer((json_int_t)counts[i].value));
    json_t *states = json_object();
    for (int state = 0; state < CALL_STATE_COUNT; state++)
        json_object_set_new(states, CALL_STATE_NAMES[state], json_integer(load.in_state[state]));
    json_object_set_new(status, "calls", states);
    json_object_set_new(status, "limits", describe_limits(device));
    return status;
}

void status_read_gauges(int connections, void (*take)(void *context, const Gauge *gauge), void *context)
{
    const Engine *engine = queue_engine();
    SchedulerLoad load = scheduler_load(engine->scheduler);
    CacheCounts cache = cache_counts(engine->cache);
    uint64_t objects = 0;
    for (const Space *space = spaces(); space; space = space->next)
        objects += (uint64_t)store_count(space);
    const Gauge gauges[] = {
        {"ready", queue_phase() == SERVING, "1 while the daemon takes calls."},
        {"restarts_total", (uint64_t)restart_count(),
         "Times that the daemon has replaced its own process after a fault."},
        {"queue_depth", (uint64_t)queue_load().waiting_jobs, "Jobs that wait."},
        {"jobs_running", (uint64_t)load.running, "Jobs on a lane."},
        {"connections", (uint64_t)connections, "Open connections."},
        {"files_read_ahead_total", read_ahead_count(),
         "Files that were read or gunzipped while their request arrived."},
        {"objects", objects, "Stored objects and kept results."},
        {"cache_hits_total", cache.hits, "Arrays and trees that were found on the device."},
        {"cache_misses_total", cache.misses, "Those that had to be uploaded or built."},
        {"cache_evictions_total", cache.evictions, "Those that were moved off the device to make room."},
        {"device_cached_bytes", cache.bytes, "Device memory in the cache."},
        {"device_reserved_bytes", load.reserved_bytes, "Device memory promised to running jobs."},
        {"device_used_bytes", engine->device.used, "Device memory in use."},
        {"device_budget_bytes", engine->device.budget, "--device-memory."},
        {"host_used_bytes", host_used(), "Host memory in use."},
        {"host_budget_bytes", host_limit(), "--host-memory, less the share of a device that has no memory of its own."},
        {"disk_used_bytes", disk_used(), "Disk in use, or promised to jobs and kept results."},
        {"disk_budget_bytes", disk_budget(), "--disk."},
    };
    for (int i = 0; i < COUNT_OF(gauges); i++)
        take(context, &gauges[i]);
}
