/* Users' text on its way into names, messages, warnings and errors. */
#pragma once

#include "common/status.h"

#include <jansson.h>
#include <stdbool.h>

/* A JSON string of any bytes. What is not UTF-8 becomes "?". */
json_t *text_to_json(const char *text, size_t length);

/* Adds a sentence to a JSON list of warnings, unless it is there already or the list is long. */
void warn(json_t *warnings, const char *format, ...) PRINTF_LIKE(2);

/* Finds the known name nearest to a mistyped one: start with {.typed = name}, then offer each. */
typedef struct {
    const char *typed, *nearest;
    int distance;
} Suggestion;
void suggestion_offer(Suggestion *suggestion, const char *known);

/* A NULL-ended list of strings. */
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The position of `name` in a NULL-ended list, or -1. */
int names_find(const char *const *names, const char *name);

/* "a, b or c", for messages. */
typedef struct {
    char text[400];
} NamesText;
NamesText names_text(const char *const *names);

/* An error as it crosses the wire: {"code", "message", "field"?}. The message begins with the field, if it has one. */
json_t *error_to_json(const Error *error);

/* Never STATUS_OK, whatever `json` holds. */
void error_from_json(const json_t *json, Error *error);
