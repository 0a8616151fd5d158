/* An error as it crosses the wire: {"code", "message", "field"?}. */
#pragma once

#include "common/status.h"

#include <jansson.h>

/* The message begins with the field, if there is one. */
json_t *error_to_json(const Error *error);

/* Never STATUS_OK, whatever `json` holds. */
void error_from_json(const json_t *json, Error *error);
