#include "client/cli/report.h"

#include "protocol/safetensors.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_SHOWN_VALUES = 16, BAR_WIDTH = 30 };

static bool bar_is_shown;

/* Names come from files, and must not steer the terminal. */
static void print_plain(FILE *stream, const char *text)
{
    for (; *text; text++)
        fputc((unsigned char)*text < ' ' || *text == 0x7f ? '?' : *text, stream);
}

static void print_value(json_t *value, bool is_nested)
{
    const char *key, *separator = "";
    size_t index;
    json_t *inner;
    if (json_is_object(value)) {
        fputs(is_nested ? "{" : "", stdout);
        json_object_foreach (value, key, inner) {
            fputs(separator, stdout);
            print_plain(stdout, key);
            putchar(' ');
            print_value(inner, true);
            separator = ", ";
        }
        fputs(is_nested ? "}" : "", stdout);
    } else if (json_array_size(value) > MOST_SHOWN_VALUES) {
        printf("(%zu entries; see --json)", json_array_size(value));
    } else if (json_is_array(value)) {
        putchar('[');
        json_array_foreach (value, index, inner) {
            fputs(index ? ", " : "", stdout);
            print_value(inner, true);
        }
        putchar(']');
    } else if (json_is_number(value)) { /* map coordinates need their digits */
        printf("%.*g",
               json_is_integer(value)                 ? 19
               : fabs(json_number_value(value)) < 1e4 ? 6
                                                      : 10,
               json_number_value(value));
    } else {
        print_plain(stdout, json_is_string(value) ? json_string_value(value)
                            : json_is_null(value) ? "none"
                            : json_is_true(value) ? "yes"
                                                  : "no");
    }
}

/* A table of like things gets a line for each. */
static void print_entry(const char *name, json_t *value)
{
    print_plain(stdout, name);
    bool is_listing = json_is_object(json_array_get(value, 0)) && strcmp(name, "history") != 0;
    if (!is_listing && strcmp(name, "arrays") != 0) {
        fputs(": ", stdout);
        if (strcmp(name, "history") == 0 || strcmp(name, "meta") == 0)
            fputs("(see --json)", stdout);
        else
            print_value(value, false);
        putchar('\n');
        return;
    }
    puts(":");
    const char *key;
    size_t index;
    json_t *inner;
    json_array_foreach (value, index, inner) {
        fputs("  ", stdout);
        print_value(inner, false);
        putchar('\n');
    }
    json_object_foreach (value, key, inner) {
        fputs("  ", stdout);
        print_entry(key, inner);
    }
}

static json_t *parsed(geomd_answer *answer, const char *path)
{
    const char *text;
    return geomd_get_json(answer, path, &text) == GEOMD_OK ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
}

static void print_entries(json_t *object)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value)
        print_entry(key, value);
}

/* The result's arrays may be huge, so its names are read from the message and not from its JSON text. */
static void print_result(geomd_answer *answer)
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
            print_entry(key, shown);
            json_decref(shown);
        }
    message_release(&message);
}

static void print_usage(json_t *usage)
{
    if (json_integer_value(json_object_get(usage, "chunks")) > 0)
        printf("computed in %.2f ms on %s\n", json_number_value(json_object_get(usage, "compute_ms")),
               json_string_value(json_object_get(usage, "device")));
    for (const char *const *name = NAMES("stages", "allocations"); *name; name++)
        if (json_object_get(usage, *name))
            print_entry(*name, json_object_get(usage, *name));
}

Status report_answer(geomd_answer *answer, bool as_json)
{
    if (as_json) {
        const char *text;
        TRY(from_library(geomd_get_json(answer, "", &text)));
        puts(text);
        return STATUS_OK;
    }
    json_t *summary = parsed(answer, "summary"), *usage = parsed(answer, "usage"), *warning;
    size_t index;
    json_array_foreach (json_object_get(summary, "warnings"), index, warning) {
        fputs("warning: ", stderr);
        print_plain(stderr, json_string_value(warning));
        fputc('\n', stderr);
    }
    json_object_del(summary, "warnings");
    const char *kind;
    if (!summary) /* a status, or a background job's id */
        summary = parsed(answer, "");
    else if (geomd_get_string(answer, "result.kind", &kind) == GEOMD_OK ||
             json_integer_value(json_object_get(usage, "chunks")) == 0)
        print_result(answer);
    print_entries(summary);
    print_usage(usage);
    json_decref(summary);
    json_decref(usage);
    return STATUS_OK;
}

void report_error(bool as_json)
{
    const Error *error = error_last();
    fprintf(stderr, "geom: %s: ", status_name(error->code));
    print_plain(stderr, error->message);
    fputc('\n', stderr);
    if (!as_json)
        return;
    json_t *json =
        json_pack("{ss so ss*}", "code", status_name(error->code), "message",
                  text_to_json(error->message, strlen(error->message)), "field", error->field[0] ? error->field : NULL);
    json_dumpf(json, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(json);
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
