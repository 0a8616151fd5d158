/* One JSON object a line, on standard error. */
#pragma once

#include <jansson.h>

/* Takes over `details`, which may be NULL. */
void log_event(const char *event, json_t *details);
