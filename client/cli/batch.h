/* A command whose -o has {stem}: one run for each of its files. */
#pragma once

#include "client/cli/command.h"

/* Refuses, before any work, outputs that would replace one another or another run's input. */
Status batch_check(const Command *command);

/* A run that fails is reported, and the others go on. The outcome is a failure if any did. */
Status batch_run(geomd_client *client, const Command *command);
