#include "protocol/text.h"

#include "common/host_memory.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum { MOST_WARNINGS = 32, LONGEST_COMPARED = 48 };

json_t *text_to_json(const char *text, size_t length)
{
    json_t *string = json_stringn(text, length);
    char *plain;
    if (string || host_alloc(length, &plain) != STATUS_OK)
        return string;
    for (size_t i = 0; i < length; i++)
        plain[i] = (unsigned char)text[i] < 0x80 ? text[i] : '?';
    string = json_stringn(plain, length);
    host_free(plain);
    return string;
}

void warn(json_t *warnings, const char *format, ...)
{
    char sentence[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);

    json_t *warning = text_to_json(sentence, strlen(sentence));
    bool wanted = json_array_size(warnings) < MOST_WARNINGS;
    for (size_t i = 0; wanted && i < json_array_size(warnings); i++)
        wanted = !json_equal(json_array_get(warnings, i), warning);
    if (wanted)
        json_array_append(warnings, warning);
    json_decref(warning);
}

/* Levenshtein's, ignoring case. */
static int edit_distance(const char *a, const char *b)
{
    int columns = (int)strnlen(b, LONGEST_COMPARED), row[LONGEST_COMPARED + 1] = {0};
    for (int j = 0; j <= columns; j++)
        row[j] = j;
    for (int i = 0; a[i] && i < LONGEST_COMPARED; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= columns; j++) {
            int replaced = diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[columns];
}

void suggestion_offer(Suggestion *suggestion, const char *known)
{
    int distance = edit_distance(suggestion->typed, known);
    if (!suggestion->nearest || distance < suggestion->distance) {
        suggestion->nearest = known;
        suggestion->distance = distance;
    }
}

int names_find(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    return -1;
}

NamesText names_text(const char *const *names)
{
    NamesText result = {""};
    for (int i = 0; names[i]; i++) {
        size_t length = strlen(result.text);
        const char *separator = i == 0 ? "" : names[i + 1] ? ", " : " or ";
        snprintf(result.text + length, sizeof result.text - length, "%s%s", separator, names[i]);
    }
    return result;
}

json_t *error_to_json(const Error *error)
{
    char message[sizeof error->field + sizeof error->message + 2];
    size_t named = strlen(error->field);
    if (named && !(strncmp(error->message, error->field, named) == 0 && error->message[named] == ':'))
        snprintf(message, sizeof message, "%s: %s", error->field, error->message);
    else
        snprintf(message, sizeof message, "%s", error->message);
    return json_pack("{ss so so*}", "code", status_name(error->code), "message", text_to_json(message, strlen(message)),
                     "field", named ? text_to_json(error->field, named) : NULL);
}

void error_from_json(const json_t *json, Error *error)
{
    const char *code = "internal", *message = "no reason was given", *field = "";
    json_unpack((json_t *)json, "{s?s s?s s?s}", "code", &code, "message", &message, "field", &field);
    error->code = status_from_name(code) == STATUS_OK ? STATUS_INTERNAL : status_from_name(code);
    snprintf(error->message, sizeof error->message, "%s", message);
    snprintf(error->field, sizeof error->field, "%s", field);
}
