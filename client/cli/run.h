/* The calls that one command takes, and the file that it writes. */
#pragma once

#include "client/cli/command.h"

/* `*answer` is what is left to report, if anything. The caller frees it, also after a failure. */
Status run_command(geomd_client *client, const Command *command, geomd_answer **answer);

/* From now on, the first Ctrl-C cancels the call and tidies up; a second ends geom at once. */
void run_catch_interrupts(void);
bool run_was_interrupted(void);
