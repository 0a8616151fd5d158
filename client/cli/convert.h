/* Turning an object into the file that -o names, with the daemon's help. */
#pragma once

#include "client/cli/call.h"
#include "client/cli/output.h"

/* The `format` in which `source` is to be written. */
Status convert_choose_format(geomd_client *client, const Command *command, Source source, FormatName *format);

/* The answer that holds `source` as a PNG. An image comes as it is; anything else is drawn. */
Status convert_to_png(geomd_client *client, Source source, geomd_answer **png);

/* Writes `source`, and shows the writer's warnings. */
Status convert_to_output(geomd_client *client, const Command *command, Source source);

/* Writes an answer as it came; the tar of a COLMAP model may go into a folder. */
Status convert_save(const Command *command, geomd_answer *answer);
