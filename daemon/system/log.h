/* One JSON object a line, on standard error. */
#pragma once

#include "protocol/writer.h"

#include <jansson.h>

/* Takes over `details`, which may be NULL. */
void log_event(const char *event, json_t *details);

/* For a line that is written by hand: opens its object, with the time and the event. */
void log_begin_line(Writer *lines, const char *event);

/* Empties `lines`. Up to PIPE_BUF bytes stay in one piece. */
void log_write(Writer *lines);
