/* geom: calls one method of a daemon, from the command line. */
#include "client/cli/help.h"
#include "client/cli/output.h"
#include "client/cli/private_daemon.h"
#include "client/cli/report.h"
#include "client/cli/value.h"

#include <signal.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2, EXIT_INTERRUPTED = 128 + SIGINT };

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number)
{
    interrupted = true;
}

static int on_progress(void *unused, double fraction, const char *stage)
{
    report_progress(fraction, stage);
    return interrupted;
}

static bool is_method(const Command *command, const char *name)
{
    return command->method && strcmp(command->method->name, name) == 0;
}

/* Whatever answers at the default address is used, even if it then refuses the call. */
static bool has_daemon(geomd_client *client)
{
    geomd_answer *status;
    geomd_code code = geomd_status(client, &status);
    geomd_answer_free(status);
    return code != GEOMD_UNAVAILABLE;
}

static Status connect_with(const Command *command, geomd_options options, geomd_client **client)
{
    TRY(from_library(geomd_client_new(&options, client)));
    const char *named = getenv("GEOMD_SERVER");
    if (command->server || (named && *named) || has_daemon(*client))
        return STATUS_OK;
    if (command->keeps || command->is_background || is_method(command, "put"))
        return FAIL(STATUS_FAILED_PRECONDITION,
                    "no daemon is running, and %s needs one that outlives this command: start `geomd` first",
                    command->keeps           ? "--keep"
                    : command->is_background ? "--background"
                                             : "put");
    geomd_client_free(*client);
    *client = NULL;
    TRY(private_daemon_start(&options.server));
    return from_library(geomd_client_new(&options, client));
}

static Status connect_to_daemon(const Command *command, geomd_client **client)
{
    geomd_options options = GEOMD_OPTIONS_INIT;
    char *token = NULL;
    if (command->token_file)
        TRY(read_text_file(command->token_file, &token));
    options.server = command->server;
    options.token = token;
    Status status = connect_with(command, options, client);
    free(token);
    return status;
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
    if (status == STATUS_OK && is_method(command, "get"))
        status = report_answer(png, command->wants_json);
    geomd_answer_free(described);
    geomd_answer_free(png);
    return status;
}

static Status run_to_picture(geomd_client *client, const Command *command, geomd_answer **answer)
{
    if (is_method(command, "get"))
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
    *holds_bundle = is_method(command, "bundle_adjust");
    if (!is_method(command, "get") || !command->object ||
        !(output_is_folder(command->output) || strcasestr(command->output, ".txt")))
        return STATUS_OK;
    geomd_answer *described;
    TRY(call_on(client, "describe", command->object, NULL, &described));
    *holds_bundle = has_text(described, "result.kind", "bundle");
    geomd_answer_free(described);
    return STATUS_OK;
}

static Status run_to_file(geomd_client *client, const Command *command, geomd_answer **answer)
{
    bool takes_format = method_field(command->method, "format") && !command->format;
    if (takes_format && has_extension(command->output, "png") && !is_method(command, "picture"))
        return run_to_picture(client, command, answer);
    if (command->keeps) { /* a kept result is fetched afterwards */
        Command fetching = *command;
        TRY(call(client, command->request, answer));
        TRY(from_library(geomd_get_string(*answer, "result.handle", &fetching.object)));
        FormatName format;
        geomd_answer *file = NULL;
        TRY(output_format(command, has_text(*answer, "result.kind", "bundle"), &format));
        Status status = call_on(client, "get", fetching.object, format.text, &file);
        status = status == STATUS_OK ? save(command, file) : status;
        geomd_answer_free(file);
        return status;
    }
    if (takes_format) {
        bool holds_bundle;
        FormatName format;
        TRY(will_hold_bundle(client, command, &holds_bundle));
        TRY(output_format(command, holds_bundle, &format));
        geomd_set_string(command->request, "format", format.text);
    }
    TRY(call(client, command->request, answer));
    if (command->is_background)
        return STATUS_OK; /* job-result -o writes it */
    if (geomd_get_string(*answer, "result.kind", &(const char *){NULL}) == GEOMD_OK &&
        !has_extension(command->output, "safetensors"))
        return INVALID(
            "this answer is not a file. Write it as .json or .safetensors, or start the job with --format or -o");
    return save(command, *answer);
}

static Status run(geomd_client *client, const Command *command, geomd_answer **answer)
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

static Status execute(const Command *command)
{
    if (command->format && !command->output && !command->is_background)
        return INVALID("--format needs -o FILE to write to");
    if (command->output)
        TRY(output_check(command->output));
    geomd_client *client = NULL;
    geomd_answer *answer = NULL;
    Status status = connect_to_daemon(command, &client);
    if (status == STATUS_OK)
        status = run(client, command, &answer);
    if (status == STATUS_OK && answer)
        status = report_answer(answer, command->wants_json);
    if (status == STATUS_OK && command->output && !command->wants_json && !command->is_background &&
        !command->is_estimate)
        printf("wrote %s\n", command->output);
    geomd_answer_free(answer);
    geomd_client_free(client);
    private_daemon_stop();
    return status;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        printf("geom %s\n", geomd_version());
        return EXIT_SUCCESS;
    }
    /* The first Ctrl-C cancels the call and tidies up; a second ends geom at once. */
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);

    Command command = {0};
    Status parsing = command_parse(argc, argv, &command), status = parsing;
    if (parsing == STATUS_OK && command.wants_help)
        help_print(command.method);
    else if (parsing == STATUS_OK)
        status = execute(&command);
    if (status != STATUS_OK)
        report_error(command.wants_json);
    geomd_request_free(command.request);
    return interrupted            ? EXIT_INTERRUPTED
           : parsing != STATUS_OK ? EXIT_USAGE
           : status != STATUS_OK  ? EXIT_FAILURE
                                  : EXIT_SUCCESS;
}
