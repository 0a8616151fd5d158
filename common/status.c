#include "common/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local Error last;

static const struct {
    const char *name;
    int http_code;
} codes[STATUS_LIMIT] = {
    [STATUS_OK] = {"ok", 200},
    [STATUS_CANCELED] = {"canceled", 499},
    [STATUS_INVALID_ARGUMENT] = {"invalid_argument", 400},
    [STATUS_DEADLINE_EXCEEDED] = {"deadline_exceeded", 504},
    [STATUS_NOT_FOUND] = {"not_found", 404},
    [STATUS_PERMISSION_DENIED] = {"permission_denied", 403},
    [STATUS_RESOURCE_EXHAUSTED] = {"resource_exhausted", 413},
    [STATUS_FAILED_PRECONDITION] = {"failed_precondition", 400},
    [STATUS_UNIMPLEMENTED] = {"unimplemented", 501},
    [STATUS_INTERNAL] = {"internal", 500},
    [STATUS_UNAVAILABLE] = {"unavailable", 503},
    [STATUS_DATA_LOSS] = {"data_loss", 500},
    [STATUS_UNAUTHENTICATED] = {"unauthenticated", 401},
};

void error_record(Status code, const char *format, ...)
{
    Error error = {.code = code}; /* the arguments may point into `last` */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    last = error;
}

static void prepend(char *text, size_t capacity, const char *front, const char *separator)
{
    char joined[2 * sizeof last.message];
    snprintf(joined, sizeof joined, "%.256s%s%s", front, *text ? separator : "", text);
    snprintf(text, capacity, "%s", joined);
}

void error_prefix(const char *format, ...)
{
    char context[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    prepend(last.message, sizeof last.message, context, ": ");
}

void error_blame(const char *field)
{
    prepend(last.field, sizeof last.field, field, ".");
}

const Error *error_last(void)
{
    return &last;
}

Status error_raise(const Error *error)
{
    last = *error;
    return error->code;
}

const char *status_name(Status code)
{
    return code < STATUS_LIMIT ? codes[code].name : NULL;
}

Status status_from_name(const char *name)
{
    for (int code = 0; code < STATUS_LIMIT; code++)
        if (codes[code].name && strcmp(codes[code].name, name) == 0)
            return (Status)code;
    return STATUS_INTERNAL;
}

int status_http_code(Status code)
{
    return codes[code].http_code;
}
