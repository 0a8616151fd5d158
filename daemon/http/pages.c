#include "daemon/http/pages.h"

#include "common/fault.h"
#include "daemon/console/console.h"
#include "daemon/http/monitoring.h"
#include "daemon/queue/status.h"
#include "protocol/openapi.h"

#include <stdlib.h>

static Status serve_health(const Visit *visit, Reply *reply)
{
    return reply_json(reply, MHD_HTTP_OK, json_pack("{ss}", "status", "ok"));
}

static Status serve_readiness(const Visit *visit, Reply *reply)
{
    TRY(queue_check_ready());
    return serve_health(visit, reply);
}

static Status serve_status(const Visit *visit, Reply *reply)
{
    return reply_json(reply, MHD_HTTP_OK, status_describe(visit->space, connections_count()));
}

static Status serve_metrics(const Visit *visit, Reply *reply)
{
    Writer out = {0};
    metrics_write(&out);
    Buffer *text;
    TRY(writer_finish(&out, &text));
    return reply_content(reply, "text/plain; version=0.0.4; charset=utf-8", text);
}

static Status serve_openapi(const Visit *visit, Reply *reply)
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

static Status serve_console(const Visit *visit, Reply *reply)
{
    const ConsoleFile *file = find_console_file(visit->path);
    Buffer *content;
    TRY(buffer_borrow(file->content, strlen(file->content), &content));
    return reply_content(reply, file->media_type, content);
}

#ifdef GEOMD_FAULTS
static long argument(const Visit *visit, const char *name)
{
    const char *value = MHD_lookup_connection_value(visit->connection->http, MHD_GET_ARGUMENT_KIND, name);
    return value ? strtol(value, NULL, 10) : 0;
}

static Status serve_fault(const Visit *visit, Reply *reply)
{
    long struck = fault_arm((FaultKind)(labs(argument(visit, "kind")) % FAULT_KIND_COUNT), argument(visit, "skip"),
                            argument(visit, "count"));
    return reply_json(reply, MHD_HTTP_OK, json_pack("{sI}", "struck", (json_int_t)struck));
}
#endif

static const Page pages[] = {
    {"/healthz", FOR_ANYONE, serve_health},        {"/readyz", FOR_ANYONE, serve_readiness},
    {"/v1/status", FOR_CALLERS, serve_status},     {"/metrics", FOR_MONITORS, serve_metrics},
    {"/openapi.json", FOR_CALLERS, serve_openapi},
#ifdef GEOMD_FAULTS
    {"/debug/fault", FOR_CALLERS, serve_fault},
#endif
};

const Page *page_find(const char *path)
{
    for (int i = 0; i < COUNT_OF(pages); i++)
        if (strcmp(pages[i].path, path) == 0)
            return &pages[i];
    static const Page console = {.audience = FOR_ANYONE, .serve = serve_console};
    return find_console_file(path) ? &console : NULL;
}
