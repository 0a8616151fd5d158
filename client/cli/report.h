/* What geom shows a person. */
#pragma once

#include "client/cli/command.h"

/* The answer, readably or as JSON, on standard output; its warnings on standard error. */
Status report_answer(geomd_answer *answer, bool as_json);
void report_error(bool as_json);

/* A bar on standard error, if that is a terminal. */
void report_progress(double fraction, const char *stage);
void report_progress_end(void);
