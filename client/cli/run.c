#include "client/cli/run.h"

#include "client/cli/output.h"
#include "client/cli/report.h"
#include "client/cli/value.h"

#include <signal.h>

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number)
{
    interrupted = true;
}

void run_catch_interrupts(void)
{
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool run_was_interrupted(void)
{
    return interrupted;
}

static int on_progress(void *unused, double fraction, const char *stage)
{
    report_progress(fraction, stage);
    return interrupted;
}

static Status call(geomd_client *client, geomd_request *request, geomd_answer **answer)
{
    geomd_on_progress(request, on_progress, NULL);
    Status status = from_library(geomd_call(client, request, answer));
    report_progress_end();
    return status;
}

/* A call of `method` on one object, given as on the command line. */
static Status call_on(geomd_client *client, const char *method, const char *object, const char *format,
                      geomd_answer **answer)
{
    geomd_request *request = geomd_request_new(method);
    Status status = value_set(request, &(Field){"object", .type = FIELD_OBJECT}, "object", object);
    if (format)
        geomd_set_string(request, "format", format);
    if (status == STATUS_OK)
        status = call(client, request, answer);
    geomd_request_free(request);
    return status;
}

static bool has_text(geomd_answer *answer, const char *path, const char *expected)
{
    const char *text;
    return geomd_get_string(answer, path, &text) == GEOMD_OK && strcmp(text, expected) == 0;
}

static Status save(const Command *command, geomd_answer *answer)
{
    size_t size;
    const void *content = geomd_get_content(answer, &size);
    bool is_model = size > 262 && memcmp((const char *)content + 257, "ustar", 5) == 0;
    if (is_model && output_is_folder(command->output))
        return output_unpack(command->output, content, size);
    return output_write(command->output, content, size);
}

/* An image is written as it is; anything else is drawn. */
static Status save_picture(geomd_client *client, const Command *command, const char *object)
{
    geomd_answer *described, *png = NULL;
    TRY(call_on(client, "describe", object, NULL, &described));
    bool is_image = has_text(described, "result.kind", "grid") &&
                    geomd_get_number(described, "summary.shape.2", &(double){0}) != GEOMD_OK &&
                    (has_text(described, "summary.arrays.values.dtype", "u8") ||
                     has_text(described, "summary.arrays.values.dtype", "u16"));
    Status status = call_on(client, is_image ? "get" : "picture", object, "png", &png);
    if (status == STATUS_OK)
        status = save(command, png);
    if (status == STATUS_OK && command_is(command, "get"))
        status = report_answer(png, command->wants_json);
    geomd_answer_free(described);
    geomd_answer_free(png);
    return status;
}

static Status run_to_picture(geomd_client *client, const Command *command, geomd_answer **answer)
{
    if (command_is(command, "get"))
        return save_picture(client, command, command->object ? command->object : "");
    if (!command->keeps)
        geomd_set_bool(command->request, "keep", true);
    TRY(call(client, command->request, answer));
    const char *handle;
    TRY(from_library(geomd_get_string(*answer, "result.handle", &handle)));
    Status status = save_picture(client, command, handle);
    Error error = *error_last();
    geomd_answer *deleted = NULL;
    if (!command->keeps)
        call_on(client, "delete", handle, NULL, &deleted);
    geomd_answer_free(deleted);
    return status == STATUS_OK ? STATUS_OK : error_raise(&error);
}

static int write_part(void *stream, geomd_answer *part)
{
    size_t size;
    const void *content = geomd_get_content(part, &size);
    return interrupted || (stream && fwrite(content, 1, size, stream) != size);
}

/* The parts go into the file back to back, as they came. */
static Status run_in_parts(geomd_client *client, const Command *command, geomd_answer **answer)
{
    OutputFile file = {0};
    if (command->output)
        TRY(output_open(command->output, &file));
    geomd_on_part(command->request, write_part, file.stream);
    Status status = call(client, command->request, answer);
    if (status == STATUS_OK)
        write_part(file.stream, *answer);
    return file.stream ? output_close(&file, status) : status;
}

static Status will_hold_bundle(geomd_client *client, const Command *command, bool *holds_bundle)
{
    *holds_bundle = command_is(command, "bundle_adjust");
    if (!command_is(command, "get") || !command->object ||
        !(output_is_folder(command->output) || strcasestr(command->output, ".txt")))
        return STATUS_OK;
    geomd_answer *described;
    TRY(call_on(client, "describe", command->object, NULL, &described));
    *holds_bundle = has_text(described, "result.kind", "bundle");
    geomd_answer_free(described);
    return STATUS_OK;
}

static Status save_kept(geomd_client *client, const Command *command, const char *handle, bool holds_bundle)
{
    if (has_extension(command->output, "png"))
        return save_picture(client, command, handle);
    FormatName format;
    geomd_answer *file = NULL;
    TRY(output_format(command, holds_bundle, &format));
    Status status = call_on(client, "get", handle, format.text, &file);
    status = status == STATUS_OK ? save(command, file) : status;
    geomd_answer_free(file);
    return status;
}

static Status run_to_file(geomd_client *client, const Command *command, geomd_answer **answer)
{
    bool takes_format = method_field(command->method, "format") && !command->format;
    if (takes_format && has_extension(command->output, "png") && !command_is(command, "picture"))
        return run_to_picture(client, command, answer);
    if (takes_format && !command->keeps) {
        bool holds_bundle;
        FormatName format;
        TRY(will_hold_bundle(client, command, &holds_bundle));
        TRY(output_format(command, holds_bundle, &format));
        geomd_set_string(command->request, "format", format.text);
    }
    TRY(call(client, command->request, answer));
    if (command->is_background)
        return STATUS_OK; /* job-result -o writes it */
    const char *handle;
    if ((command->keeps || command_is(command, "job_result")) &&
        geomd_get_string(*answer, "result.handle", &handle) == GEOMD_OK)
        return save_kept(client, command, handle, has_text(*answer, "result.kind", "bundle"));
    if (geomd_get_string(*answer, "result.kind", &(const char *){NULL}) == GEOMD_OK &&
        !has_extension(command->output, "safetensors"))
        return INVALID("this answer is not a file. Write it as .json or .safetensors, or start the job with --keep, "
                       "--format or -o");
    return save(command, *answer);
}

Status run_command(geomd_client *client, const Command *command, geomd_answer **answer)
{
    if (!command->method)
        return from_library(geomd_status(client, answer));
    if (command->has_parts && !command->is_estimate)
        return run_in_parts(client, command, answer);
    if (!command->output || command->is_estimate)
        return call(client, command->request, answer);
    if (command->format || !has_extension(command->output, "json"))
        return run_to_file(client, command, answer);
    const char *text;
    TRY(call(client, command->request, answer));
    TRY(from_library(geomd_get_json(*answer, "", &text)));
    return output_write(command->output, text, strlen(text));
}
