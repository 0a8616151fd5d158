/* The calls that one command takes, and the file that it writes. */
#pragma once

#include "client/cli/command.h"

/* The caller frees `*answer`, also after a failure. */
Status run_command(geomd_client *client, const Command *command, geomd_answer **answer);
