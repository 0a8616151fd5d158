#include "client/cli/call.h"

#include "client/cli/report.h"
#include "client/cli/value.h"

#include <signal.h>

static _Atomic bool interrupted;
static _Atomic int fatal_signal;
static bool hides_progress;
static const int fatal_signals[] = {SIGHUP, SIGPIPE};

static void on_interrupt(int number)
{
    interrupted = true;
}

static void on_fatal_signal(int number)
{
    fatal_signal = number;
    interrupted = true;
}

/* One that is ignored, as under nohup, stays so. */
static void handle_fatal_signals(void (*handler)(int))
{
    for (int i = 0; i < COUNT_OF(fatal_signals); i++) {
        struct sigaction before;
        if (sigaction(fatal_signals[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(fatal_signals[i], &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
    }
}

void call_defer_fatal_signals(void)
{
    handle_fatal_signals(on_fatal_signal);
}

void call_allow_fatal_signals(void)
{
    handle_fatal_signals(SIG_DFL);
    if (fatal_signal)
        raise(fatal_signal);
}

void call_catch_interrupts(void)
{
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool call_was_interrupted(void)
{
    return interrupted;
}

void call_hide_progress(void)
{
    hides_progress = true;
}

static int on_progress(void *unused, double fraction, const char *stage)
{
    if (!hides_progress)
        report_progress(fraction, stage);
    return interrupted;
}

Status call_send(geomd_client *client, geomd_request *request, geomd_answer **answer)
{
    geomd_on_progress(request, on_progress, NULL);
    Status status = from_library(geomd_call(client, request, answer));
    if (!hides_progress)
        report_progress_end();
    return status;
}

static Status set_object(geomd_request *request, Source source)
{
    if (source.text)
        return value_set(request, &(Field){"object", .type = FIELD_OBJECT}, "object", source.text);
    size_t size;
    const void *content = geomd_get_content(source.answer, &size);
    const char *name = geomd_get_file_name(source.answer);
    return from_library(geomd_set_file_content(request, "object", name ? name : "result.safetensors", content, size));
}

Status call_on(geomd_client *client, const char *method, Source source, const char *format, geomd_answer **answer)
{
    geomd_request *request = geomd_request_new(method);
    Status status = set_object(request, source);
    if (status == STATUS_OK && source.mesh && strcmp(method, "picture") == 0)
        status = value_set(request, &(Field){"mesh", .type = FIELD_OBJECT}, "mesh", source.mesh);
    if (format)
        geomd_set_string(request, "format", format);
    if (status == STATUS_OK)
        status = call_send(client, request, answer);
    geomd_request_free(request);
    return status;
}
