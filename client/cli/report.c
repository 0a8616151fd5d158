#include "client/cli/report.h"

#include "client/cli/spelling.h"
#include "protocol/safetensors.h"
#include "protocol/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_SHOWN_VALUES = 16, BAR_WIDTH = 30 };

static bool bar_is_shown;

/* Names come from files, and must not steer the terminal. */
static void print_plain(FILE *stream, const char *text)
{
    for (; *text; text++)
        fputc((unsigned char)*text < ' ' || *text == 0x7f ? '?' : *text, stream);
}

static void print_value(FILE *out, json_t *value, bool is_nested)
{
    const char *key, *separator = "";
    size_t index;
    json_t *inner;
    if (json_is_object(value)) {
        fputs(is_nested ? "{" : "", out);
        json_object_foreach (value, key, inner) {
            fputs(separator, out);
            print_plain(out, key);
            fputc(' ', out);
            print_value(out, inner, true);
            separator = ", ";
        }
        fputs(is_nested ? "}" : "", out);
    } else if (json_array_size(value) > MOST_SHOWN_VALUES) {
        fprintf(out, "(%zu entries; see --json)", json_array_size(value));
    } else if (json_is_array(value)) {
        fputc('[', out);
        json_array_foreach (value, index, inner) {
            fputs(index ? ", " : "", out);
            print_value(out, inner, true);
        }
        fputc(']', out);
    } else if (json_is_number(value)) { /* map coordinates need their digits */
        fprintf(out, "%.*g",
                json_is_integer(value)                 ? 19
                : fabs(json_number_value(value)) < 1e4 ? 6
                                                       : 10,
                json_number_value(value));
    } else {
        print_plain(out, json_is_string(value) ? json_string_value(value)
                         : json_is_null(value) ? "none"
                         : json_is_true(value) ? "yes"
                                               : "no");
    }
}

/* A table of like things gets a line for each. */
static void print_entry(FILE *out, const char *name, json_t *value)
{
    print_plain(out, name);
    bool is_listing = json_is_object(json_array_get(value, 0)) && strcmp(name, "history") != 0;
    if (!is_listing && strcmp(name, "arrays") != 0) {
        fputs(": ", out);
        if (strcmp(name, "history") == 0 || strcmp(name, "meta") == 0)
            fputs("(see --json)", out);
        else
            print_value(out, value, false);
        fputc('\n', out);
        return;
    }
    fputs(":\n", out);
    const char *key;
    size_t index;
    json_t *inner;
    json_array_foreach (value, index, inner) {
        fputs("  ", out);
        print_value(out, inner, false);
        fputc('\n', out);
    }
    json_object_foreach (value, key, inner) {
        fputs("  ", out);
        print_entry(out, key, inner);
    }
}

static json_t *parsed(geomd_answer *answer, const char *path)
{
    const char *text;
    return geomd_get_json(answer, path, &text) == GEOMD_OK ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
}

static void print_entries(FILE *out, json_t *object)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value)
        print_entry(out, key, value);
}

/* The result's arrays may be huge, so its names are read from the message and not from its JSON text. */
static void print_result(FILE *out, geomd_answer *answer)
{
    size_t size;
    Message message = {0};
    Buffer content = {.data = (uint8_t *)geomd_get_content(answer, &size), .references = 1};
    content.size = size;
    const char *key;
    json_t *value;
    if (safetensors_decode(&content, SIZE_MAX, &message) == STATUS_OK)
        json_object_foreach (json_object_get(message.json, "result"), key, value) {
            const Attachment *attachment = message_attachment(&message, value);
            char path[256];
            snprintf(path, sizeof path, "result.%s", key);
            json_t *shown = !attachment ? json_incref(value)
                            : array_count(&attachment->array) <= MOST_SHOWN_VALUES
                                ? parsed(answer, path)
                                : json_sprintf("%s %s (write it with -o FILE)", dtype_name(attachment->array.dtype),
                                               array_shape_text(&attachment->array).text);
            print_entry(out, key, shown);
            json_decref(shown);
        }
    message_release(&message);
}

static void print_usage(FILE *out, json_t *usage)
{
    if (json_integer_value(json_object_get(usage, "chunks")) > 0)
        fprintf(out, "computed in %.2f ms on %s\n", json_number_value(json_object_get(usage, "compute_ms")),
                json_string_value(json_object_get(usage, "device")));
    for (const char *const *name = NAMES("stages", "allocations"); *name; name++)
        if (json_object_get(usage, *name))
            print_entry(out, *name, json_object_get(usage, *name));
}

/* One line of standard error. In a batch it begins with its file. */
static void print_message(const Command *command, const char *heading, const char *field, const char *message)
{
    char *spelled = spell_as_flags(command->method, field, message);
    flockfile(stderr);
    fprintf(stderr, "%s: ", heading);
    if (command->batch_input) {
        print_plain(stderr, command->batch_input);
        fputs(": ", stderr);
    }
    print_plain(stderr, spelled ? spelled : message);
    fputc('\n', stderr);
    funlockfile(stderr);
    free(spelled);
}

void report_warnings(const Command *command, geomd_answer *answer)
{
    json_t *warnings = parsed(answer, "summary.warnings"), *warning;
    size_t index;
    json_array_foreach (warnings, index, warning)
        print_message(command, "warning", "", json_string_value(warning));
    json_decref(warnings);
}

static void print_summary(FILE *out, geomd_answer *answer, bool with_result)
{
    json_t *summary = parsed(answer, "summary"), *usage = parsed(answer, "usage");
    json_object_del(summary, "warnings");
    if (!summary) /* a status, or a background job's id */
        summary = parsed(answer, "");
    else if (with_result && !geomd_get_file_name(answer))
        print_result(out, answer);
    print_entries(out, summary);
    print_usage(out, usage);
    json_decref(summary);
    json_decref(usage);
}

/* Text stands bare, and anything else is JSON. */
static Status print_one_value(geomd_answer *answer, const char *path)
{
    const char *text;
    if (geomd_get_string(answer, path, &text) == GEOMD_OK) {
        print_plain(stdout, text);
    } else {
        TRY(from_library(geomd_get_json(answer, path, &text)));
        fputs(text, stdout);
    }
    putchar('\n');
    return STATUS_OK;
}

/* With --json, each run of a batch prints one line, which says whose it is. */
static void print_json(const Command *command, json_t *json)
{
    if (command->batch_input) {
        json_object_set_new(json, "input", text_to_json(command->batch_input, strlen(command->batch_input)));
        json_object_set_new(json, "output", text_to_json(command->output, strlen(command->output)));
    }
    json_dumpf(json, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(json);
}

static Status report_run_of_batch(const Command *command, geomd_answer *answer)
{
    if (command->wants_json) {
        print_json(command,
                   json_pack("{so* so*}", "summary", parsed(answer, "summary"), "usage", parsed(answer, "usage")));
        return STATUS_OK;
    }
    report_warnings(command, answer);
    if (command->printed)
        TRY(from_library(geomd_get_json(answer, command->printed, &(const char *){NULL})));
    print_plain(stdout, command->batch_input);
    fputs(command->printed ? "\t" : " -> ", stdout);
    if (command->printed)
        return print_one_value(answer, command->printed);
    print_plain(stdout, command->output);
    putchar('\n');
    return STATUS_OK;
}

Status report_outcome(const Command *command, geomd_answer *answer)
{
    if (command->batch_input)
        return report_run_of_batch(command, answer);
    if (command->wants_json)
        return print_one_value(answer, "");
    FILE *out = command->printed ? stderr : stdout;
    report_warnings(command, answer);
    print_summary(out, answer, !command->output || command_has(command, "keep"));
    if (command->output && !command_has(command, "background") && !command_has(command, "estimate"))
        fprintf(out, "wrote %s\n", command->output);
    return command->printed ? print_one_value(answer, command->printed) : STATUS_OK;
}

void report_error(const Command *command)
{
    const Error *error = error_last();
    char heading[40];
    snprintf(heading, sizeof heading, "geom: %s", status_name(error->code));
    print_message(command, heading, error->field, error->message);
    if (command->wants_json && (command->batch_input || !command->is_batch))
        print_json(command, error_to_json(error));
}

void report_progress(double fraction, const char *stage)
{
    if (!isatty(STDERR_FILENO))
        return;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)(fmin(fmax(fraction, 0), 1) * BAR_WIDTH));
    fprintf(stderr, "\r[%-*s] %3.0f%% %.40s\033[K", BAR_WIDTH, bar, 100 * fraction, stage);
    bar_is_shown = true;
}

void report_progress_end(void)
{
    if (bar_is_shown)
        fputs("\r\033[K", stderr);
    bar_is_shown = false;
}
