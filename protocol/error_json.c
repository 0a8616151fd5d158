#include "protocol/error_json.h"

#include "protocol/text.h"

#include <stdio.h>
#include <string.h>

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
