#include "daemon/http/pages.h"

#include "common/fault.h"
#include "daemon/console/console.h"
#include "daemon/http/connections.h"
#include "daemon/http/lifecycle.h"
#include "daemon/http/metrics.h"
#include "daemon/jobs/background.h"
#include "daemon/jobs/scheduler.h"
#include "daemon/store/cache.h"
#include "daemon/system/restart.h"
#include "protocol/openapi.h"

#include <stdlib.h>

static Status serve_health(const char *path, struct MHD_Connection *http, Reply *reply)
{
    return reply_json(reply, MHD_HTTP_OK, json_pack("{ss}", "status", "ok"));
}

static Status serve_readiness(const char *path, struct MHD_Connection *http, Reply *reply)
{
    TRY(lifecycle_check_ready());
    return serve_health(path, http, reply);
}

static json_t *cuda_version(int version)
{
    return json_sprintf("%d.%d", version / 1000, version % 1000 / 10);
}

static json_t *describe_limits(void)
{
    return json_pack("{sI sI sI sI sI sI sI si sf sf sf}", "device_memory", (json_int_t)the_device.budget,
                     "host_memory", (json_int_t)config.host_memory, "disk", (json_int_t)disk_budget(), "max_json",
                     (json_int_t)config.max_json, "max_body", (json_int_t)config.max_body, "max_connections",
                     (json_int_t)config.max_connections, "max_queue", (json_int_t)config.max_queue, "max_json_depth",
                     JSON_MOST_DEPTH, "client_timeout", config.client_timeout, "device_timeout", config.device_timeout,
                     "grace", config.grace);
}

static Status serve_status(const char *path, struct MHD_Connection *http, Reply *reply)
{
    const DeviceInfo *info = &the_device.info;
    json_t *status =
        json_pack("{ss sb ss so ss}", "version", GEOMD_VERSION, "ready", lifecycle_phase() == SERVING, "device",
                  the_device.backend->name, "device_reason",
                  text_to_json(config.device_reason, strlen(config.device_reason)), "device_name", info->name);
    if (compute_is_gpu())
        json_object_update_new(status,
                               json_pack("{so so so}", "driver_version", cuda_version(info->driver_version),
                                         "runtime_version", cuda_version(info->runtime_version), "compute_capability",
                                         json_sprintf("%d.%d", info->capability_major, info->capability_minor)));
    SchedulerLoad load = scheduler_load();
    const struct {
        const char *name;
        size_t value;
    } counts[] = {
        {"free_bytes", device_free_bytes()},
        {"budget_bytes", the_device.budget},
        {"used_bytes", device_used()},
        {"cached_bytes", cache_counts().bytes},
        {"host_used_bytes", host_used()},
        {"disk_used_bytes", disk_used()},
        {"queue_depth", (size_t)(load.queued + background_waiting_count())},
        {"running", (size_t)load.running},
        {"objects", (size_t)store_count()},
        {"connections", (size_t)connections_count()},
        {"restarts", (size_t)restart_count()},
    };
    for (int i = 0; i < COUNT_OF(counts); i++)
        json_object_set_new(status, counts[i].name, json_integer((json_int_t)counts[i].value));
    json_object_set_new(status, "limits", describe_limits());
    return reply_json(reply, MHD_HTTP_OK, status);
}

static Status serve_metrics(const char *path, struct MHD_Connection *http, Reply *reply)
{
    Writer out = {0};
    metrics_write(&out);
    Buffer *text;
    TRY(writer_finish(&out, &text));
    return reply_content(reply, "text/plain; version=0.0.4; charset=utf-8", text);
}

static Status serve_openapi(const char *path, struct MHD_Connection *http, Reply *reply)
{
    return reply_json(reply, MHD_HTTP_OK, openapi_document());
}

static const ConsoleFile *find_console_file(const char *path)
{
    for (const ConsoleFile *file = console_files; file->path; file++)
        if (strcmp(file->path, path) == 0)
            return file;
    return NULL;
}

static Status serve_console(const char *path, struct MHD_Connection *http, Reply *reply)
{
    const ConsoleFile *file = find_console_file(path);
    Buffer *content;
    TRY(buffer_borrow(file->content, file->size, &content));
    return reply_content(reply, file->media_type, content);
}

#ifdef GEOMD_FAULTS
static long argument(struct MHD_Connection *http, const char *name)
{
    const char *value = MHD_lookup_connection_value(http, MHD_GET_ARGUMENT_KIND, name);
    return value ? strtol(value, NULL, 10) : 0;
}

static Status serve_fault(const char *path, struct MHD_Connection *http, Reply *reply)
{
    long struck = fault_arm((FaultKind)(labs(argument(http, "kind")) % FAULT_KIND_COUNT), argument(http, "skip"),
                            argument(http, "count"));
    return reply_json(reply, MHD_HTTP_OK, json_pack("{sI}", "struck", (json_int_t)struck));
}
#endif

static const Page pages[] = {
    {"/healthz", true, serve_health},     {"/readyz", true, serve_readiness},      {"/v1/status", false, serve_status},
    {"/metrics", false, serve_metrics},   {"/openapi.json", false, serve_openapi},
#ifdef GEOMD_FAULTS
    {"/debug/fault", false, serve_fault},
#endif
};

const Page *page_find(const char *path)
{
    for (int i = 0; i < COUNT_OF(pages); i++)
        if (strcmp(pages[i].path, path) == 0)
            return &pages[i];
    static const Page console = {.is_public = true, .serve = serve_console};
    return find_console_file(path) ? &console : NULL;
}
