#include "client/cli/run.h"

#include "client/cli/convert.h"
#include "client/cli/replace.h"
#include "client/cli/value.h"

static Status ask(geomd_client *client, const Command *command, geomd_answer **answer)
{
    return command->method ? call_send(client, command->request, answer) : from_library(geomd_status(client, answer));
}

static int write_part(void *stream, geomd_answer *part)
{
    size_t size;
    const void *content = geomd_get_content(part, &size);
    return call_was_interrupted() || (stream && fwrite(content, 1, size, stream) != size);
}

/* The parts go into the file back to back, as they came. */
static Status run_in_parts(geomd_client *client, const Command *command, geomd_answer **answer)
{
    Replacement file = {0};
    if (command->output)
        TRY(replace_begin(command->output, &file));
    geomd_on_part(command->request, write_part, file.stream);
    Status status = call_send(client, command->request, answer);
    if (status == STATUS_OK)
        write_part(file.stream, *answer);
    return file.stream ? replace_end(&file, 1, status) : status;
}

static Status run_to_json(geomd_client *client, const Command *command, geomd_answer **answer)
{
    const char *text;
    TRY(ask(client, command, answer));
    TRY(from_library(geomd_get_json(*answer, "", &text)));
    return output_write(command->output, text, strlen(text));
}

/* What the command spreads its sites over, if it has none of its own. */
static const char *sampled_mesh(const Command *command)
{
    const char *at = command_value(command, "at"), *scene = command_value(command, "scene");
    return at && !strstr(at, "\"spacing\"") ? NULL : scene ? scene : command_value(command, "mesh");
}

/* The result is kept for as long as it takes to convert it, or for good with --keep. */
static Status run_through_handle(geomd_client *client, const Command *command, geomd_answer **answer)
{
    if (!command_has(command, "keep"))
        geomd_set_bool(command->request, "keep", true);
    TRY(call_send(client, command->request, answer));
    if (command_has(command, "background"))
        return STATUS_OK; /* job-result -o writes it */
    Source kept = {.mesh = sampled_mesh(command)};
    TRY(from_library(geomd_get_string(*answer, "result.handle", &kept.text)));
    Status status = convert_to_output(client, command, kept);
    Error error = *error_last();
    geomd_answer *deleted = NULL;
    if (!command_has(command, "keep"))
        call_on(client, "delete", kept, NULL, &deleted);
    geomd_answer_free(deleted);
    return status == STATUS_OK ? STATUS_OK : error_raise(&error);
}

/* The object, if the result is of its kind; else NULL. */
static const char *passed_object(const Command *command)
{
    return command_is(command, "get") || command_is(command, "transform") ? command_value(command, "object") : NULL;
}

/* Only a bundle goes into a folder, so the object is not read first to see if it is one. A job would fail too late. */
static bool is_taken_for_bundle(const Command *command)
{
    return passed_object(command) && output_is_folder(command->output) && !command_has(command, "background");
}

static Status ask_for_format(geomd_client *client, const Command *command, FormatName *format)
{
    if (passed_object(command) && !is_taken_for_bundle(command))
        TRY(convert_choose_format(client, command, (Source){passed_object(command)}, format));
    else
        TRY(output_format(command, command_is(command, "bundle_adjust") || is_taken_for_bundle(command), format));
    return from_library(geomd_set_string(command->request, "format", format->text));
}

static Status run_to_format(geomd_client *client, const Command *command, geomd_answer **answer)
{
    const char *named = command_value(command, "format"), *object = command_value(command, "object");
    bool wants_picture = !named && has_extension(command->output, "png") && !command_is(command, "picture");
    if (wants_picture && command_is(command, "get")) {
        if (!object)
            return INVALID("a picture is of one object; merge several first");
        TRY(convert_to_png(client, (Source){object}, answer));
        return convert_save(command, *answer);
    }
    if (wants_picture || command_has(command, "keep"))
        return run_through_handle(client, command, answer);
    FormatName format;
    if (!named)
        TRY(ask_for_format(client, command, &format));
    if (command_has(command, "background"))
        return call_send(client, command->request, answer);
    Drafts drafts;
    output_offer(command, named ? named : format.text, &drafts);
    Status status = call_send(client, command->request, answer);
    TRY(output_take(command, &drafts, geomd_was_written(*answer), status));
    return geomd_was_written(*answer) ? STATUS_OK : convert_save(command, *answer);
}

/* Whether a file that the daemon calls `name` may be written as it is. A pipe or a device asks for no format. */
static bool suits_output(const char *name, const char *output)
{
    const char *ending = name + strcspn(name, ".");
    size_t length = strlen(output), ending_length = strlen(ending);
    if (output_is_folder(output))
        return has_extension(name, "tar");
    return !strchr(basename(output), '.') ||
           (length >= ending_length && strcasecmp(output + length - ending_length, ending) == 0);
}

static bool is_whole_object(geomd_answer *answer)
{
    geomd_array array = GEOMD_ARRAY_INIT;
    return geomd_get_array(answer, "result.points", &array) == GEOMD_OK ||
           geomd_get_array(answer, "result.vertices", &array) == GEOMD_OK ||
           geomd_get_number(answer, "result.shape.0", &(double){0}) == GEOMD_OK;
}

/* The form of a job's result was chosen when the job was started, so it may have to be converted. */
static Status save_job_result(geomd_client *client, const Command *command, geomd_answer *answer)
{
    Source source = {.answer = answer};
    const char *name = geomd_get_file_name(answer);
    bool is_kept = geomd_get_string(answer, "result.handle", &source.text) == GEOMD_OK;
    if (!is_kept && suits_output(name ? name : "result.safetensors", command->output))
        return convert_save(command, answer);
    if (is_kept || name || is_whole_object(answer))
        return convert_to_output(client, command, source);
    return INVALID("this result has fields but not their sites. Write it as .json or .safetensors, or start the job "
                   "with --keep, --format or -o");
}

/* The daemon blames a --format that was never typed. */
static Status blame_output(geomd_client *client, const Command *command, Status status)
{
    if (status == STATUS_OK || command_value(command, "format") || strcmp(error_last()->field, "format") != 0)
        return status;
    Error error = *error_last();
    if (is_taken_for_bundle(command))
        TRY(convert_choose_format(client, command, (Source){passed_object(command)}, &(FormatName){""}));
    const char *cause = strstr(error.message, ": ");
    return FAIL(status, "-o %s: %s", command->output, cause ? cause + 2 : error.message);
}

Status run_command(geomd_client *client, const Command *command, geomd_answer **answer)
{
    if (command_has(command, "parts") && !command_has(command, "estimate"))
        return run_in_parts(client, command, answer);
    if (!command->output || command_has(command, "estimate"))
        return ask(client, command, answer);
    if (!command_value(command, "format") && has_extension(command->output, "json"))
        return run_to_json(client, command, answer);
    if (command->method && method_field(command->method, "format"))
        return blame_output(client, command, run_to_format(client, command, answer));
    if (!command_is(command, "job_result"))
        return INVALID("this call makes no file; -o takes a .json for its answer");
    TRY(call_send(client, command->request, answer));
    return save_job_result(client, command, *answer);
}
