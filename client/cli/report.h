/* What geom shows a person. */
#pragma once

#include "client/cli/command.h"

/* The answer in the form that the command asks for. */
Status report_outcome(const Command *command, geomd_answer *answer);

/* On standard error, with fields named by their flags. */
void report_warnings(const Command *command, geomd_answer *answer);
void report_error(const Command *command);

/* A bar on standard error, if that is a terminal. */
void report_progress(double fraction, const char *stage);
void report_progress_end(void);
